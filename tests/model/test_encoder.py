import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from churn.model.encoder import BLANK, RARE, Categories, Encoder, NumberBins
from made_customers import category, number

NUMBERS = st.one_of(
    st.integers(-5, 40).map(float),
    st.floats(-1e6, 1e6).map(lambda value: round(value, 2)),
    st.floats(-1e300, 1e300, allow_subnormal=False),
)


def phrases_for(trained, scored):
    bins = NumberBins.learn("x", pa.chunked_array([number(trained)]))
    bins = NumberBins.model_validate_json(bins.model_dump_json())
    phrases = bins.phrases()
    return [phrases[token] for token in bins.encode(pa.chunked_array([number(scored)]))]


def is_true(phrase, value):
    if value is None or "blank" in phrase:
        return phrase == ("blank" if value is None else "not blank")
    match phrase.replace(",", "").split():
        case ["under", high]:
            return value < float(high)
        case ["over", low]:
            return value > float(low)
        case [high, "or", "less"]:
            return value <= float(high)
        case [low, "to", high]:
            return float(low) <= value <= float(high)
        case [exact]:
            return value == float(exact)
    return False


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(NUMBERS | st.none(), min_size=1, max_size=80), st.lists(NUMBERS | st.none()))
def test_what_a_reason_says_of_a_number_is_true_of_any_value(trained, unseen):
    scored = trained + unseen
    for value, phrase in zip(scored, phrases_for(trained, scored), strict=True):
        assert is_true(phrase, value), (phrase, value)


def test_a_number_with_few_values_is_named_exactly():
    assert phrases_for([1, 2, 3, 4] * 10, [3, 2.5, 0, 9]) == ["3", "2 to 3", "under 1", "over 4"]


def test_a_very_common_value_is_named_and_the_rest_read_as_round_ranges():
    balances = [0.0] * 500 + list(np.random.default_rng(0).normal(120_000, 30_000, 1000))
    zero, middle = phrases_for(balances, [0, 123_456.78])
    low, high = middle.split(" to ")
    assert zero == "0"
    assert low.endswith(",000") and high.endswith(",000")


def test_categories_match_whatever_their_case_spacing_or_dictionary():
    plans = Categories.learn("plan", pa.chunked_array([category(["One year"] * 4 + ["ONE YEAR"])]))
    untidy = pa.DictionaryArray.from_arrays(
        pa.array([3, 0, None, 2], pa.int32()), ["one  YEAR", "unused", "new", "one  YEAR"]
    )
    tokens = plans.encode(pa.chunked_array([untidy, category([None, "One year"])]))
    assert plans.values == ["One year"]
    assert tokens.tolist() == [2, 2, BLANK, RARE, BLANK, 2]


def test_a_value_that_few_customers_have_is_not_saved_with_the_model():
    encoder = Encoder.learn(pa.table({"town": category(["Leeds"] * 20 + ["Tiny Hamlet"])}))
    assert "Leeds" in encoder.model_dump_json()
    assert "Hamlet" not in encoder.model_dump_json()
