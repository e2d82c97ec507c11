"""The logistic regression that a network has to be worth more than."""

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from churn.metrics import Probabilities, has_both_classes
from churn.model.examples import Examples

# A linear model has long stopped improving by then, and memory stays flat.
MAX_CELLS = 5_000_000
MAX_CATEGORIES = 200
BATCH_ROWS = 20_000


def baseline_predictions(learnt: Examples, features: pa.Table) -> Probabilities:
    """Fit on the examples, and return a probability for each row of the features."""
    sample = learnt.sample(MAX_CELLS // learnt.features.num_columns)
    if not has_both_classes(sample.churned):
        return np.full(len(features), learnt.churned.mean())
    numbers = make_pipeline(
        SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True),
        StandardScaler(),
    )
    categories = OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=MAX_CATEGORIES)
    pipeline = make_pipeline(
        make_column_transformer(
            (numbers, make_column_selector(dtype_include="number")),
            (categories, make_column_selector(dtype_exclude="number")),
        ),
        LogisticRegression(max_iter=1000),
    ).fit(_frame(sample.features), sample.churned)
    features = features.select(learnt.features.column_names)
    return np.concatenate(
        [
            pipeline.predict_proba(_frame(features.slice(start, BATCH_ROWS)))[:, 1]
            for start in range(0, len(features), BATCH_ROWS)
        ]
    )


def _frame(features: pa.Table) -> pd.DataFrame:
    # Numbered, because scikit-learn gives a meaning to some column names.
    return features.rename_columns([f"x{n}" for n in range(features.num_columns)]).to_pandas()
