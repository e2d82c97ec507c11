"""The commands for whoever keeps the job running."""

import json
from typing import Annotated

import typer

from churn.errors import ChurnError
from churn.validation.checks import operator
from churn_flows.cli import options
from churn_flows.cli.options import Because, ProjectFolder
from churn_flows.terminal import show

commands = typer.Typer()


@commands.command()
def serve(
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="The UI's port, if not that in churn.toml.")
    ] = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen. There is no TLS.")
    ] = "127.0.0.1",
    test_alert: Annotated[
        bool, typer.Option("--test-alert", help="Send an alert once started.")
    ] = False,
    project: ProjectFolder = None,
) -> None:
    """Run the Prefect server, its UI and the schedules."""
    from churn_flows.serving import supervisor

    opened = options.read_project(project)
    supervisor.serve(opened, host, port or opened.settings.serve.port, test_alert)


@commands.command()
def status(
    as_json: Annotated[bool, typer.Option("--json", help="Print it for a program.")] = False,
    project: ProjectFolder = None,
) -> None:
    """Show what is live, and how the runs went. Exits 1 if stale."""
    from churn.operations.status import status_of
    from churn_flows.cli.status_page import show_status
    from churn_flows.serving.home import PrefectHome

    try:
        opened = options.open_project(project)
        found = status_of(opened, PrefectHome(opened.folder).served_at())
    except ChurnError as error:
        if as_json:
            show(json.dumps({"is_stale": True, "error": str(error)}))
        raise
    if as_json:
        show(json.dumps(found.model_dump(mode="json"), indent=2))
    else:
        show_status(found, opened.settings.gate.drift_warning)
    raise typer.Exit(int(found.is_stale))


@commands.command()
def rollback(
    scores: Annotated[
        bool, typer.Option("--scores", help="Go back to the previous scores (the default).")
    ] = False,
    model: Annotated[bool, typer.Option("--model", help="Go back to the previous model.")] = False,
    because: Because = "No reason was given.",
    project: ProjectFolder = None,
) -> None:
    """Restore the previous scores, the previous model, or both."""
    from churn.operations.rollback import roll_back

    opened = options.open_project(project)
    for line in roll_back(opened, scores or not model, model, operator(), because):
        show(line)
