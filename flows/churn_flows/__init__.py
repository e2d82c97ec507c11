"""The Prefect flows, their schedules, and the command line."""
