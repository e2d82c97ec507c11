"""Lines of progress, for whoever listens to the "churn" logger."""

import logging
import re
import time

SECONDS_BETWEEN_COUNTS = 4
LOGGER = logging.getLogger("churn")


class Progress:
    """Logs each line. One that differs from the last only in its numbers waits a few seconds."""

    def __init__(self) -> None:
        self._wording, self._time = "", 0.0

    def __call__(self, text: str) -> None:
        wording, now = re.sub(r"\d[\d,]*", "", text), time.monotonic()
        if wording != self._wording or now - self._time > SECONDS_BETWEEN_COUNTS:
            self._wording, self._time = wording, now
            LOGGER.info(text)


log_progress = Progress()
