"""The commands that look at models, or choose among them."""

from datetime import date, datetime
from pathlib import Path
from typing import Annotated

import typer

from churn.validation.checks import operator
from churn_flows.cli import options
from churn_flows.cli.options import Accept, AsOf, Because, File, ProjectFolder
from churn_flows.terminal import show, show_error, show_records, show_summary, show_table

commands = typer.Typer()


@commands.command()
def models(project: ProjectFolder = None) -> None:
    """List the model versions, and what was decided about each."""
    from churn.operations.models import list_models

    listed = list_models(options.open_project(project))
    show_records(listed)
    if not listed:
        show("There is no model yet. Run churn train.")


@commands.command()
def promote(
    version: Annotated[str, typer.Argument(help="A version from churn models, such as v2.")],
    because: Because = "Promoted by hand.",
    project: ProjectFolder = None,
) -> None:
    """Make a version the champion."""
    from churn.operations.models import promote_by_hand

    promote_by_hand(options.open_project(project), version, operator(), because)
    show(f"{version} is the champion. The next churn score will use it.")


@commands.command()
def evaluate(
    file: File = None,
    folds: Annotated[
        int | None, typer.Option(min=2, help="Cross-validate the settings, not the champion.")
    ] = None,
    new_outcomes: Annotated[
        bool,
        typer.Option("--new-outcomes", help="Every outcome came after the champion's training."),
    ] = False,
    as_of: AsOf = None,
    accept: Accept = None,
    because: Because = "",
    project: ProjectFolder = None,
) -> None:
    """Judge the champion on a labelled file, and write a report."""
    from churn.training import cross_validation

    opened = options.open_project(project)
    given = (opened, options.absolute(file), as_of, options.waiver(accept, because))
    report = opened.reports / f"{datetime.now(opened.zone):%Y-%m-%d_%H%M%S}_evaluate.html"
    if folds:
        show_summary(cross_validation.cross_validate_settings(*given, folds, report))
    else:
        show_summary(cross_validation.evaluate_champion(*given, new_outcomes, report))
    show(f"Report: {report}")


@commands.command()
def tune(
    file: File = None,
    folds: Annotated[int, typer.Option(min=2, help="Folds for each combination.")] = 5,
    write: Annotated[bool, typer.Option("--write", help="Put the winner in churn.toml.")] = False,
    as_of: AsOf = None,
    accept: Accept = None,
    because: Because = "",
    project: ProjectFolder = None,
) -> None:
    """Cross-validate the grid of settings under [tune] in churn.toml."""
    from churn.training import cross_validation

    opened = options.open_project(project)
    results = cross_validation.tune_settings(
        opened, options.absolute(file), as_of, options.waiver(accept, because), folds
    )
    show_records([trial.figures for trial in results])
    if write:
        cross_validation.write_model_settings(opened, results[0].changes)
        show("The first row won, and is now under [model] in churn.toml. Run churn train.")
    else:
        show("The first row won. churn.toml is unchanged; add --write to keep the winner.")


@commands.command()
def explain(
    customer_id: Annotated[str, typer.Argument(metavar="ID", help="The customer's id.")],
    as_of: Annotated[date | None, options.date_option("--as-of", "A past date to explain.")] = None,
    values: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="COLUMN=VALUE", help="Ask what another value would give."),
    ] = None,
    project: ProjectFolder = None,
) -> None:
    """Show a customer's history, and every feature's part in the score."""
    from churn.scoring.explanation import explain_customer

    if any("=" not in each for each in values or ()):
        raise typer.BadParameter("write it as COLUMN=VALUE", param_hint="--set")
    what_if = dict(each.split("=", 1) for each in values or ())
    found = explain_customer(options.open_project(project), customer_id.strip(), as_of, what_if)
    show_table(["As of", "Probability", "Rank", "Model"], found.history)
    show(f"\n{found.headline}\n")
    show_table(["Feature", "Value", "Log-odds", "Effect"], found.contributions)
    for warning in found.warnings:
        show_error(warning)


@commands.command()
def predict(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The customers to score.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .xlsx or .parquet file.")],
    as_of: AsOf = None,
    accept: Accept = None,
    because: Because = "",
    project: ProjectFolder = None,
) -> None:
    """Score a file with the champion, and publish nothing."""
    from churn.scoring.prediction import predict_to_file

    opened, waiver = options.read_project(project), options.waiver(accept, because)
    show_summary(predict_to_file(opened, str(options.absolute(file)), as_of, waiver, out))
