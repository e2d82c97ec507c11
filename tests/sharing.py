"""Set-up that is done once in a test run, by whichever pytest worker needs it first."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

from filelock import FileLock

IS_WORKER = "PYTEST_XDIST_WORKER" in os.environ
if not IS_WORKER:
    # Workers inherit it from the process that starts them.
    os.environ["CHURN_TEST_SHARED"] = tempfile.mkdtemp(prefix="churn-tests-")
    atexit.register(shutil.rmtree, os.environ["CHURN_TEST_SHARED"], ignore_errors=True)
SHARED = Path(os.environ["CHURN_TEST_SHARED"])


def built_once(name, build):
    """Return the folder that `build(folder)` filled. Tests copy it, and never change it."""
    folder, finished = SHARED / name, SHARED / f"{name}.finished"
    with FileLock(SHARED / f"{name}.lock"):
        if not finished.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            build(folder)
            finished.touch()
    return folder
