"""The files that the simulated company's systems would export."""

from collections.abc import Iterable
from datetime import date, timedelta
from pathlib import Path

from pyarrow import csv

from churn.demo.company import Company
from churn.extracts.dated_paths import dated_path

EXTRACTS = "inbox/customers_{as_of}.csv"
EVENTS = "inbox/churn_events.csv"


def demo_company(today: date, customers: int = 5000) -> Company:
    """Return a company with a year of history, whose customers changed their ways halfway."""
    return Company(
        customers,
        start=today - timedelta(364),
        days=730,
        change_on=today - timedelta(182),
        price_rise_effect=3,
    )


def deliver(company: Company, folder: Path, days: Iterable[date]) -> None:
    """Write those days' extracts, and the churn events as known on the last of them."""
    days = sorted(days)
    (folder / EVENTS).parent.mkdir(parents=True, exist_ok=True)
    for day in days:
        csv.write_csv(company.extract(day), folder / dated_path(EXTRACTS, day))
    csv.write_csv(company.events(days[-1]), folder / EVENTS)


def weekly(first: date, last: date) -> list[date]:
    """Return every seventh day back from `last`, oldest first."""
    return [last - timedelta(back) for back in range(0, (last - first).days + 1, 7)][::-1]
