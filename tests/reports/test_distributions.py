import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from churn.reports.distributions import distribution


def groups_of(values, kind=None):
    column = pa.array(values, kind)
    column = column if kind else column.dictionary_encode()
    return distribution(pa.chunked_array([column]), np.arange(len(values)) % 2 == 0)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.none() | st.floats(-1e300, 1e300) | st.sampled_from([0.0, 1.0]), min_size=2))
def test_every_customer_is_in_one_of_a_few_groups(values):
    groups = groups_of(values, pa.float64())
    assert len(groups) <= 9
    assert sum(group.of_leavers for group in groups) == pytest.approx(1)
    assert sum(group.of_stayers for group in groups) == pytest.approx(1)


def test_a_range_holds_the_customers_that_its_label_says():
    values = np.arange(2000.0, 2016).repeat(10)
    groups = distribution(pa.chunked_array([values]), values < 2002)
    assert [(group.label, group.churn_rate) for group in groups[:2]] == [
        ("under 2,002", 1),
        ("2,002 to under 2,004", 0),
    ]


def test_rare_values_are_counted_but_not_named():
    groups = groups_of(["basic"] * 10 + [None] + [f"person {n}" for n in range(10_000)])
    assert [group.label for group in groups] == ["basic", "(10,000 other values)", "(blank)"]
