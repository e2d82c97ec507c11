"""The result of a check, and what a run's checks add up to."""

import getpass
import shlex
import socket
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

from churn.errors import ChurnError

CheckOutcome = Literal["passed", "warning", "failed", "accepted"]

MAX_FAILURES_SPELT_OUT = 5
# Accepting either of these says that customers are meant to be gone.
COVERED_BY = {"lost_customers": ("row_count", "shared_ids")}


@dataclass(frozen=True)
class Check:
    """One check's result. Its texts reach Prefect, so they hold no customer's values."""

    name: str
    title: str
    outcome: CheckOutcome
    expected: str
    observed: str
    fix: str = ""

    @classmethod
    def that(
        cls, holds: bool, name: str, title: str, expected: str, observed: str, fix: str
    ) -> Self:
        return cls(
            name, title, "passed" if holds else "failed", expected, observed, fix * (not holds)
        )

    def __str__(self) -> str:
        return f"{self.title}: expected {self.expected}, found {self.observed}."


def as_options(names: Sequence[str]) -> str:
    # A check's name may hold a column's, which a shell must not interpret.
    return "".join(f"--accept {shlex.quote(name)} " for name in names) + '--because "why"'


@dataclass(frozen=True)
class Waiver:
    """An operator's decision to let the named checks pass in one run."""

    checks: tuple[str, ...] = ()
    because: str = ""
    by: str = ""
    # How to accept a check in the interface that is in use.
    usage: Callable[[Sequence[str]], str] = as_options

    def __post_init__(self) -> None:
        if self.checks and not self.because.strip():
            raise ChurnError(
                "An accepted check needs a reason.", f"Write {self.usage(self.checks)}."
            )

    def apply(self, checks: Sequence[Check], warn_only: Collection[str]) -> list[Check]:
        def is_named(check: Check, names: Collection[str]) -> bool:
            own = {check.name, *COVERED_BY.get(check.name, ())}
            return check.outcome == "failed" and not own.isdisjoint(names)

        checks = [
            replace(check, outcome="warning") if is_named(check, warn_only) else check
            for check in checks
        ]
        return [
            replace(check, outcome="accepted", fix=f"Accepted by {self.by}: {self.because}")
            if is_named(check, self.checks)
            else check
            for check in checks
        ]


def describe_failures(
    checks: Sequence[Check], source: str, waiver: Waiver
) -> tuple[str, str] | None:
    """Return the problem and the fix, if any check failed."""
    failed = [check for check in checks if check.outcome == "failed"]
    if not failed:
        return None
    shown = failed[:MAX_FAILURES_SPELT_OUT]
    lines = [f"{source} failed {len(failed)} of {len(checks)} checks."]
    lines += [f"- [{check.name}] {check}" for check in shown]
    if len(failed) > len(shown):
        lines.append(f"- and {len(failed) - len(shown)} more, in the run's report.")
    fixes = list(dict.fromkeys(check.fix for check in shown if check.fix))
    names = list(dict.fromkeys(check.name for check in shown))
    fixes.append(f"If the data is right, run again with {waiver.usage(names)}.")
    return "\n".join(lines), "\n".join(fixes)


def operator() -> str:
    """Return who is running this process, for the record."""
    return f"{getpass.getuser()}@{socket.gethostname()}"
