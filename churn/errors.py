"""The failures that the product expects, and reports without a traceback."""


class ChurnError(Exception):
    """Says what is wrong and what to do. It reaches Prefect, so it holds no customer's values."""

    def __init__(self, problem: str, fix: str = "") -> None:
        super().__init__(problem, fix)
        self.problem = problem
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.problem}\n{self.fix}".strip()


class PassingError(ChurnError):
    """A fault that may be gone in a moment, such as a database restart. Worth a retry."""


class UnreachableError(PassingError):
    """A database that hasn't answered at all. Its URL may simply be wrong."""
