"""The `churn` command. Each command imports what it needs when it runs, to keep `--help` quick."""

import os
import sys

import typer

from churn.errors import ChurnError, lack_of_room
from churn_flows import terminal
from churn_flows.cli import jobs, models, operating, options, retention, starting

app = typer.Typer(
    help="Validate customer extracts, train a churn model, and publish its scores to SQL.",
    no_args_is_help=True,
    add_completion=False,
    # Rich's tracebacks show local variables, which hold customers' values.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (starting, jobs, models, retention, operating):
    app.add_typer(group.commands)


@app.callback()
def _before_the_command(project: options.ProjectFolder = None) -> None:
    pass


def main() -> None:
    # Whatever a command writes may hold customers' data.
    os.umask(0o077)
    terminal.show_progress()
    try:
        app()
    except Exception as error:
        if (expected := error if isinstance(error, ChurnError) else _known_cause(error)) is None:
            raise
        terminal.show_error(str(expected))
        sys.exit(1)


def _known_cause(error: Exception) -> ChurnError | None:
    from churn_flows.prefect_server import server_trouble

    return lack_of_room(error, "the project") or server_trouble(error)
