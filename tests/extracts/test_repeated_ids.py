from collections import defaultdict

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from churn.extracts import ordering
from churn.extracts.repeats import find_repeats

ROW = st.tuples(st.none() | st.text("0aé字", min_size=1, max_size=7), st.integers(0, 1))


@pytest.mark.parametrize("shared", ["", "CUSTOMER-é"])
@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(rows=st.lists(ROW, max_size=40))
def test_ids_are_sorted_and_their_repeats_found_across_groups(monkeypatch, shared, rows):
    monkeypatch.setattr(ordering, "ID_BATCH_SIZE", 3)
    ids = [id and shared + id for id, _ in rows]
    places = defaultdict(list)
    for place, id in enumerate(ids):
        if id:
            places[id].append(place)
    agreeing = {id for id, at in places.items() if len({rows[place][1] for place in at}) == 1}

    found = find_repeats(
        pa.array(ids, pa.large_string()), pa.chunked_array([[row for _, row in rows]], "uint64")
    )

    in_order = [place for id in sorted(places, key=str.encode) for place in places[id]]
    assert [place for place in found.by_id if ids[place]] == in_order
    assert sorted(found.by_id) == list(range(len(rows)))
    assert set(found.exact) == {place for id in agreeing for place in places[id][1:]}
    assert set(found.conflicting) == {p for id in places.keys() - agreeing for p in places[id]}
