"""Runs migrations inside the caller's transaction, so that a killed upgrade leaves no trace."""

from alembic import context

context.configure(**context.config.attributes)
context.run_migrations()
