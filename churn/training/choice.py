"""Chooses between the default network and the logistic baseline, without flattering the winner."""

import numpy as np

from churn.metrics import Probabilities
from churn.model.examples import Examples
from churn.model.metrics import row_losses
from churn.training.promotion import has_too_few, paired_bootstrap

NESTED_FOLDS = 10


def baseline_wins(judged: Examples, network: Probabilities, baseline: Probabilities) -> bool:
    """Say whether the baseline's log-loss is lower than the network's, beyond noise."""
    excess = row_losses(judged.churned, network) - row_losses(judged.churned, baseline)
    return not has_too_few(judged) and paired_bootstrap(excess, judged.customers).low > 0


def nested_predictions(
    judged: Examples, network: Probabilities, baseline: Probabilities
) -> Probabilities:
    """Give each fold of customers the predictions of the model that the other folds choose.

    No row then judges a model that it helped to choose. After a clear win, all are the baseline's.
    """
    # The hash's low bits decided who is held out.
    folds = (judged.customers >> np.uint64(32)) % NESTED_FOLDS
    chosen = network.copy()
    for fold in range(NESTED_FOLDS):
        others = folds != fold
        if baseline_wins(judged.where(others), network[others], baseline[others]):
            chosen[~others] = baseline[~others]
    return chosen
