from dataclasses import replace
from datetime import date

import numpy as np
import pyarrow as pa
import pytest

from churn.errors import ChurnError
from churn.features.feature_set import FeatureSet
from churn.model.examples import hash_customers, labelled_examples, split_by_customer, split_digest
from churn.settings.contract import CHURNED
from judging_cases import CONTRACT, customer_rows, examples_of, with_column

NO_ID = CONTRACT.model_copy(update={"id": None})


def with_values(rows, name, values):
    return rows.drop_columns(name).append_column(name, pa.array(values))


def fingerprint_of(rows, contract=CONTRACT):
    return split_digest(split_by_customer(examples_of(rows, contract)))


def test_a_held_out_customer_stays_held_out_as_the_data_changes():
    last_week = split_by_customer(examples_of(customer_rows(2000)))
    this_week = split_by_customer(examples_of(customer_rows(2000, first=500)))
    assert np.isin(this_week.judged.customers, last_week.judged.customers).sum() > 250
    assert not np.isin(this_week.judged.customers, last_week.twin.customers).any()
    assert len(this_week.twin) + len(this_week.judged) == len(this_week.served) == 2000


def test_ids_hash_the_same_in_every_release():
    # Stored twins rely on this: another hash would judge them on their own training rows.
    assert hash_customers(pa.array(["007"])).tolist() == [3457418404241483925]


def test_identical_rows_stay_on_one_side_without_an_id():
    rows = customer_rows(500)
    flipped = with_values(rows, CHURNED, ~rows[CHURNED].to_numpy())
    examples = examples_of(pa.concat_tables([rows, flipped]), NO_ID)
    assert not examples.has_ids
    assert (examples.customers[:500] == examples.customers[500:]).all()
    assert len(set(examples.customers)) == 500


def test_rows_without_an_id_keep_their_fold_as_the_as_of_date_moves():
    contract = with_column(NO_ID, "joined", type="date")
    rows = customer_rows(100).append_column("joined", pa.array([date(2020, 1, 1)] * 100))
    first, second = (
        labelled_examples(rows, FeatureSet(contract), date(2026, 1, day)) for day in (1, 8)
    )
    assert (first.customers == second.customers).all()


@pytest.mark.parametrize(
    ("leavers", "message"), [(0, "only one class"), (500, "only one class"), (4, "too few")]
)
def test_a_label_that_cannot_be_learnt_is_refused(leavers, message):
    with pytest.raises(ChurnError, match=f'"left".*{message}'):
        examples_of(with_values(customer_rows(500), CHURNED, np.arange(500) < leavers))


@pytest.mark.parametrize("contract", [CONTRACT, NO_ID])
def test_the_fingerprint_ignores_the_order_of_rows_columns_and_dictionaries(contract):
    rows = customer_rows(300)
    backwards = rows.take(np.arange(300)[::-1])
    recoded = with_values(backwards, "plan", backwards["plan"].cast("string").dictionary_encode())
    reordered = contract.model_copy(update={"columns": dict(reversed(contract.columns.items()))})
    assert fingerprint_of(recoded, reordered) == fingerprint_of(rows, contract)


@pytest.mark.parametrize(
    ("name", "value"), [("id", "other"), ("tenure", None), ("plan", "other"), (CHURNED, None)]
)
def test_one_changed_cell_changes_the_fingerprint(name, value):
    rows = customer_rows(300)
    values = rows[name].to_pylist()
    values[7] = not values[7] if name == CHURNED else value
    changed = with_values(rows, name, pa.array(values, rows[name].type))
    assert fingerprint_of(changed) != fingerprint_of(rows)


def test_another_split_of_the_same_rows_has_another_fingerprint():
    split = split_by_customer(examples_of(customer_rows(300)))
    assert split_digest(replace(split, twin=split.judged, judged=split.twin)) != split_digest(split)
