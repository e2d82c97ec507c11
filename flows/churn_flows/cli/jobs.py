"""The commands that are Prefect flow runs."""

from datetime import date
from pathlib import Path
from typing import Annotated, Literal

import typer

from churn_flows.cli import options
from churn_flows.cli.options import Accept, AsOf, Because, File, ProjectFolder
from churn_flows.terminal import show_summary

commands = typer.Typer()


@commands.command()
def validate(
    file: File = None,
    as_of: AsOf = None,
    purpose: Annotated[
        Literal["training", "scoring"] | None,
        typer.Option("--for", help="Run only the checks of this job."),
    ] = None,
    project: ProjectFolder = None,
) -> None:
    """Run the checks, and change nothing."""
    folder = connect(project)
    from churn_flows.validating import validate_extracts

    show_summary(validate_extracts(folder, options.absolute(file), as_of, purpose))


@commands.command()
def train(
    file: File = None,
    as_of: AsOf = None,
    accept: Accept = None,
    because: Because = "",
    project: ProjectFolder = None,
) -> None:
    """Train a challenger, and promote it if it earns that."""
    by = options.waiver(accept, because).by
    folder = connect(project)
    from churn_flows.training import train_model

    show_summary(train_model(folder, options.absolute(file), as_of, accept, because, by))


@commands.command()
def score(
    file: File = None,
    as_of: AsOf = None,
    accept: Accept = None,
    because: Because = "",
    project: ProjectFolder = None,
) -> None:
    """Validate an extract, score every customer, and publish."""
    by = options.waiver(accept, because).by
    folder = connect(project)
    from churn_flows.scoring import score_customers

    show_summary(score_customers(folder, options.absolute(file), as_of, accept, because, by))


@commands.command()
def backfill(
    first: Annotated[date, options.date_option("--from", "The first date to score.")],
    last: Annotated[date, options.date_option("--to", "The last date to score.")],
    accept: Accept = None,
    because: Because = "",
    project: ProjectFolder = None,
) -> None:
    """Score past dates from their snapshots, for the history."""
    if last < first:
        raise typer.BadParameter("it comes before --from", param_hint="--to")
    by = options.waiver(accept, because).by
    folder = connect(project)
    from churn_flows.backfilling import backfill_scores

    show_summary(backfill_scores(folder, first, last, accept, because, by))


def connect(project: Path | None) -> str:
    """Choose the Prefect server, and return the project's folder. Import flows only after this."""
    from churn_flows.prefect_server import choose_server

    opened = options.read_project(project)
    choose_server(opened)
    return str(opened.folder)
