"""The commands that look at models, or choose among them."""

from datetime import date, datetime
from typing import Annotated

import typer

from churn_flows.cli import options
from churn_flows.cli.options import AsOf, Because, File, ProjectFolder
from churn_flows.cli.terminal import show, show_error, show_records, show_table

commands = typer.Typer()


@commands.command()
def models(context: typer.Context, project: ProjectFolder = None) -> None:
    """List the model versions, and what was decided about each."""
    from churn.weekly.catalogue import list_models

    listed = list_models(options.open_project(context, project))
    show_records(listed)
    if not listed:
        show("There is no model yet. Run churn train.")


@commands.command()
def promote(
    context: typer.Context,
    version: Annotated[str, typer.Argument(help="A version from churn models, such as v2.")],
    because: Because = "Promoted by hand.",
    project: ProjectFolder = None,
) -> None:
    """Make a version the champion."""
    from churn.weekly.catalogue import promote_by_hand

    promote_by_hand(options.open_project(context, project), version, options.operator(), because)
    show(f"{version} is the champion. The next churn score will use it.")


@commands.command()
def evaluate(
    context: typer.Context,
    file: File = None,
    folds: Annotated[
        int | None, typer.Option(min=2, help="Cross-validate the settings, not the champion.")
    ] = None,
    new_outcomes: Annotated[
        bool,
        typer.Option("--new-outcomes", help="Every outcome came after the champion's training."),
    ] = False,
    as_of: AsOf = None,
    project: ProjectFolder = None,
) -> None:
    """Judge the champion on a labelled file, and write a report."""
    from churn.weekly import trials

    opened = options.open_project(context, project)
    report = opened.reports / f"{datetime.now(opened.zone):%Y-%m-%d_%H%M%S}_evaluate.html"
    if folds:
        result = trials.cross_validate_file(opened, options.absolute(file), as_of, folds, report)
    else:
        result = trials.evaluate_file(opened, options.absolute(file), as_of, new_outcomes, report)
    show_records(result.figures)
    for note in result.notes:
        show(note)
    show(f"Report: {report}")


@commands.command()
def tune(
    context: typer.Context,
    file: File = None,
    folds: Annotated[int, typer.Option(min=2, help="Folds for each combination.")] = 5,
    write: Annotated[bool, typer.Option("--write", help="Put the winner in churn.toml.")] = False,
    as_of: AsOf = None,
    project: ProjectFolder = None,
) -> None:
    """Cross-validate the grid of settings under [tune] in churn.toml."""
    from churn.weekly import trials

    opened = options.open_project(context, project)
    results = trials.tune_on_file(opened, options.absolute(file), as_of, folds)
    show_records([trial.figures for trial in results])
    if write:
        trials.write_model_settings(opened, results[0].changes)
        show("The first row won, and is now under [model] in churn.toml. Run churn train.")
    else:
        show("The first row won. churn.toml is unchanged; add --write to keep the winner.")


@commands.command()
def explain(
    context: typer.Context,
    customer_id: Annotated[str, typer.Argument(metavar="ID", help="The customer's id.")],
    as_of: Annotated[date | None, options.date_option("--as-of", "A past date to explain.")] = None,
    project: ProjectFolder = None,
) -> None:
    """Show a customer's history, and every feature's part in the score."""
    from churn.nightly.explanation import explain_customer

    found = explain_customer(options.open_project(context, project), customer_id.strip(), as_of)
    show_table(["As of", "Probability", "Rank", "Model"], found.history)
    show(f"\n{found.headline}\n")
    show_table(["Feature", "Value", "Log-odds", "Effect"], found.contributions)
    for warning in found.warnings:
        show_error(warning)
