import os
from pathlib import Path

import pytest


def skip_outside_ci(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def public_data():
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("CHURN_TEST_DATA", default)).resolve()
    if not (folder / "telco.csv").exists():
        skip_outside_ci("the public data is absent: set CHURN_TEST_DATA to its folder")
    return folder
