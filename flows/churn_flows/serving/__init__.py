"""The project's own Prefect server, and what `churn serve` runs beside it."""
