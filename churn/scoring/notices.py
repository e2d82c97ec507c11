"""Customers who have given notice: their leaving is known, so no model need guess it."""

from datetime import date, timedelta

import pyarrow as pa
import pyarrow.compute as pc

from churn.extracts.hashing import hash_columns, hash_rows
from churn.extracts.id_index import IdIndex, Ids, hash_ids
from churn.model.champion import REASON_COLUMNS, Champion, Predictor
from churn.outcomes.history import History
from churn.scoring.passthrough_columns import CARRIED

LEAVES_ON = "leaves_on"
REASON = "has given notice"


class Notices:
    """Marks batch after batch, from several threads at once."""

    def __init__(
        self, history: History, as_of: date, predictor: Predictor, horizon_days: int | None
    ) -> None:
        rows = history.notices(as_of)
        self._index, self._dates = IdIndex(hash_ids(rows["id"])), rows[LEAVES_ON].combine_chunks()
        self._last_day = as_of + timedelta(horizon_days or history.settings.horizon_days)
        # So that a new notice makes the same extract worth publishing again.
        self.digest = int(hash_rows(hash_columns(rows)).sum()) if len(rows) else 0
        # The code after the model's own reasons.
        self.reason = len(predictor.reason_texts)

    def apply(self, scores: dict[str, pa.Array], ids: Ids) -> dict[str, pa.Array]:
        """Add the date of leaving as the first reason. Within the horizon, leaving is certain."""
        found = self._index.find_ids(ids)
        leaves_on = self._dates.take(pa.array(found, mask=found < 0))
        scores = scores | {CARRIED + LEAVES_ON: leaves_on}
        if leaves_on.null_count == len(leaves_on):
            return scores
        certain = pc.less_equal(leaves_on, pa.scalar(self._last_day)).fill_null(False)
        probability = pc.if_else(certain, pa.scalar(1, pa.float32()), scores["churn_probability"])
        earlier = [pa.scalar(self.reason, pa.int32()), *(scores[name] for name in REASON_COLUMNS)]
        reasons = {
            name: pc.if_else(leaves_on.is_valid(), earlier[place], scores[name])
            for place, name in enumerate(REASON_COLUMNS)
        }
        return scores | reasons | {"churn_probability": probability}


def reason_texts(predictor: Predictor) -> list[str]:
    return [*predictor.reason_texts, REASON]


def notices_of(history: History | None, as_of: date, champion: Champion) -> Notices | None:
    record = champion.version.record
    return (
        Notices(history, as_of, champion, record.horizon_days if record else None)
        if history
        else None
    )
