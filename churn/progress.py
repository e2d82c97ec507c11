"""Lines of progress for whoever is watching."""

import logging
import re
import time
from collections.abc import Callable

Say = Callable[[str], None]

SECONDS_BETWEEN_COUNTS = 4


def paced(*listeners: Say) -> Say:
    """Pass lines on, but one that only counts on from the last just every few seconds."""
    last_wording, last_time = "", 0.0

    def tell(text: str) -> None:
        nonlocal last_wording, last_time
        wording, now = re.sub(r"\d[\d,]*", "", text), time.monotonic()
        if wording != last_wording or now - last_time > SECONDS_BETWEEN_COUNTS:
            last_wording, last_time = wording, now
            for listener in listeners:
                listener(text)

    return tell


say = paced(logging.getLogger("churn").info)
