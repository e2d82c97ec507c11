"""Times whole commands, with the servers that they need already running."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from servers import Postgres, free_port, running_prefect

DATA = Path(os.environ.get("CHURN_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
# Enlarged files take minutes to make, so they are kept between runs.
CACHE = Path(os.environ.get("CHURN_BENCH_FOLDER", Path(tempfile.gettempdir()) / "churn-bench"))
RIVALS = Path(__file__).parent / "rivals"
CHURN = Path(sys.executable).with_name("churn")


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float  # the peak of the process and its children together


def measure(*command: object, url: str = "") -> Cost:
    with tempfile.TemporaryFile("w+") as log:
        start, peak = time.perf_counter(), 0
        environment = os.environ | {"CHURN_DATABASE_URL": url}
        child = subprocess.Popen(list(map(str, command)), env=environment, stdout=log, stderr=log)
        process = psutil.Process(child.pid)
        while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.05)
        seconds, (_, child.returncode, usage) = time.perf_counter() - start, ended
        if child.returncode:
            log.seek(0)
            raise SystemExit(f"{command} failed:\n{log.read()}")
    # Sampling can miss a brief peak. The kernel's count can't, but it starts from this process's.
    if usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
        peak = max(peak, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
    return Cost(seconds, peak / 1e9)


@contextmanager
def bench() -> Iterator[tuple[Path, Postgres]]:
    """Yield a scratch folder and a PostgreSQL with default settings. Prefect runs too."""
    CACHE.mkdir(exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=CACHE) as scratch,
        Postgres() as postgres,
        running_prefect(CACHE / "prefect", free_port()) as api,
    ):
        os.environ["PREFECT_API_URL"] = api
        yield Path(scratch), postgres


def enlarged(source: Path, id: str, label: str, rows: int, night: int, name: str = "") -> Path:
    """The column `label` is dropped."""
    target = CACHE / f"{name or source.name.partition('.')[0]}_{rows}_{night}.csv"
    if not target.exists():
        partial = target.with_name("partial.csv")
        measure(sys.executable, RIVALS / "enlarge.py", source, id, label, rows, partial, night)
        partial.rename(target)
    return target


def print_row(*cells: object, header: bool = False) -> None:
    """Print one line of a Markdown table."""
    texts = [f"{cell:.4f}" if isinstance(cell, float) else str(cell) for cell in cells]
    print(f"| {' | '.join(texts)} |", flush=True)
    if header:
        print("|---" * len(cells) + "|")
