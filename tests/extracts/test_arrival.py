import threading
import time
from datetime import date, datetime, timedelta

import pytest

from churn.errors import ChurnError
from churn.extracts.dated_paths import available_dates, date_in_path, dated_path
from churn.extracts.file_source import FileSource


def after(seconds):
    return datetime.now().astimezone() + timedelta(seconds=seconds)


@pytest.mark.parametrize(
    "pattern",
    [
        "in [1]/customers_{as_of}.csv",
        "{as_of:%Y%m%d}.csv",
        "{as_of}/customers_{as_of}.csv",
        "{as_of:%Y/%m}/day_{as_of:%d}.csv",
        "{as_of:%Y}/customers_{as_of}.csv",
    ],
)
def test_a_dated_pattern_finds_its_files_and_their_dates(tmp_path, pattern):
    days = [date(2025, 12, 31), date(2026, 3, 1)]
    for day in days:
        path = tmp_path / dated_path(pattern, day)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        path.with_suffix(".csv.part").touch()
        assert date_in_path(pattern, path) == day
    assert available_dates(str(tmp_path / pattern)) == days


def test_other_names_have_no_date():
    for name in ("c_2026-02-30.csv", "c_latest.csv", "old_c_2026-02-01.csv"):
        assert date_in_path("inbox/c_{as_of}.csv", name) is None
    assert date_in_path("c.csv", "c.csv") is None


@pytest.mark.parametrize("name", ["late.csv", "parts/part-0.parquet"])
def test_a_late_file_is_awaited_until_it_is_whole(tmp_path, name):
    def deliver():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        for _ in range(10):
            time.sleep(0.02)
            with (tmp_path / name).open("a") as file:
                file.write("x")

    writer = threading.Thread(target=deliver)
    writer.start()
    FileSource(tmp_path / name.split("/")[0]).wait(after(30), settle_seconds=1)
    assert (tmp_path / name).read_text() == "x" * 10
    writer.join()


def test_the_deadline_ends_the_wait_but_spares_a_file_that_is_there(tmp_path):
    path = tmp_path / "a.csv"
    with pytest.raises(ChurnError, match="had not arrived"):
        FileSource(path).wait(after(0.05), settle_seconds=0.05)
    path.touch()
    with pytest.raises(ChurnError, match="still empty or being written"):
        FileSource(path).wait(after(0.05), settle_seconds=0.05)
    path.write_text("x")
    FileSource(path).wait(after(-60), settle_seconds=0.05)
