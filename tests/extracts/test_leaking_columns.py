import numpy as np
import pyarrow as pa
import pytest

from churn.validation.leaks import find_leaks


def company(rows, rate, seed=0):
    random = np.random.default_rng(seed)
    return random, random.permutation(rows) < rows * rate


def coded(values):
    return pa.array(values).dictionary_encode()


@pytest.mark.parametrize(("rows", "rate"), [(2000, 0.25), (20_000, 0.01), (150_000, 0.2)])
def test_each_kind_of_leak_is_found_and_no_value_is_quoted(rows, rate):
    random, left = company(rows, rate)
    noise, chance = random.normal(size=rows), random.random(rows)
    leaks = {
        "copy": left.astype(float),
        "copy with slips": (left ^ (chance < 0.002)).astype(float),
        "probability": np.where(left, 1 - chance / 100, chance / 100),
        "score": np.where(left, 65 + 35 * chance, 5 + 75 * chance),
        "code in the middle": np.where(left, 2.0, np.where(chance < 0.5, 1.0, 3.0)),
        "reason given by some": coded(np.where(left & (chance < 0.4), "SECRET", None)),
        "next bill": pa.array(noise, mask=left | (chance < 0.2)),
        "status": coded(np.where(left & (chance < 0.7), "SECRET", "open")),
        "fee set to zero": np.where(left & (chance < 0.7), 0, 50 + noise),
    }
    found = find_leaks(pa.table(leaks | {"honest": noise + left}), left)
    assert set(found) == set(leaks)
    assert "SECRET" not in str(found)


@pytest.mark.parametrize(
    ("rows", "rate"), [(20, 0.3), (60, 0.2), (500, 0.01), (500, 0.25), (5000, 0.01), (3000, 0.97)]
)
def test_strong_honest_columns_raise_no_alarm(rows, rate):
    for seed in range(25):
        random, left = company(rows, rate, seed)
        noise, chance = random.normal(size=rows), random.random(rows)
        honest = {
            "ROC-AUC 0.86": noise + 1.5 * left,
            "unique": coded(np.arange(rows).astype(str)),
            "postcode": coded(random.integers(0, rows // 3, rows).astype(str)),
            "complained": (chance < np.where(left, 0.4, 0.02)).astype(float),
            "mostly blank": pa.array(noise, mask=chance < 0.9),
            "empty": pa.nulls(rows, pa.float64()),
            "constant": np.ones(rows),
        }
        assert find_leaks(pa.table(honest), left) == {}


def test_one_class_has_no_leaks():
    assert find_leaks(pa.table({"x": np.arange(100.0)}), np.zeros(100, bool)) == {}
