"""The commands that make a project, and give it a past."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from churn_flows.cli import options
from churn_flows.cli.options import AsOf, ProjectFolder
from churn_flows.terminal import show

commands = typer.Typer()

DateColumn = Annotated[
    str | None,
    typer.Option(metavar="COL", help="FILE holds past extracts, dated by this column."),
]


def _text(metavar: str, help: str) -> object:
    return typer.Option(metavar=metavar, help=help)


@commands.command()
def init(
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="FILE", help="A labelled table, or past extracts such as in/{as_of}.csv."
        ),
    ] = None,
    id: Annotated[str | None, _text("COL", "The column that identifies a customer.")] = None,
    label: Annotated[str | None, _text("COL", "The column that says who left.")] = None,
    positive: Annotated[
        list[str] | None, _text("VALUE", "The label of a customer who left. May be repeated.")
    ] = None,
    ignore: Annotated[list[str] | None, _text("COL", "Leave this column out; * works.")] = None,
    as_of: AsOf = None,
    encoding: Annotated[str, _text("NAME", "Such as windows-1252.")] = "utf-8",
    decimal: Annotated[Literal[".", ","] | None, _text("MARK", "The decimal mark.")] = None,
    thousands: Annotated[Literal[".", ","] | None, _text("MARK", "The thousands mark.")] = None,
    date_order: Annotated[
        Literal["day-first", "month-first"] | None, typer.Option(help="For dates like 01/02/2026.")
    ] = None,
    sheet: Annotated[str | None, _text("NAME", "The sheet of an xlsx file.")] = None,
    url_env: Annotated[str | None, _text("NAME", "Read SQL at this variable's URL.")] = None,
    table: Annotated[str | None, _text("NAME", "The SQL table to read.")] = None,
    query: Annotated[str | None, _text("SQL", "The SQL query to read.")] = None,
    events: Annotated[Path | None, _text("FILE", "Who left and when.")] = None,
    event_id: Annotated[str | None, _text("COL", "The events' customer id.")] = None,
    event_date: Annotated[str | None, _text("COL", "The events' date of leaving.")] = None,
    event_start: Annotated[str | None, _text("COL", "When each subscription began.")] = None,
    horizon_days: Annotated[int, typer.Option(min=1, max=1095, help="How far to look ahead.")] = 30,
    date_column: DateColumn = None,
    project: ProjectFolder = None,
) -> None:
    """Draft churn.toml and the suites from your own data."""
    if label is None and events is None:
        raise typer.BadParameter("give the label's column, or --events", param_hint="--label")
    if (file is None) == (url_env is None) or bool(url_env) != (bool(table) != bool(query)):
        raise typer.BadParameter("give FILE, or --url-env with either --table or --query")

    from pydantic import ValidationError

    from churn.drafting.init import EventHints, InitOptions, start_project
    from churn.settings.contract import Format
    from churn.settings.tables import SqlSettings

    marks = {"decimal": decimal, "thousands": thousands, "date_order": date_order, "sheet": sheet}
    try:
        given = {name: value for name, value in marks.items() if value}
        format = Format.model_validate(given | {"encoding": encoding})
    except ValidationError as error:
        raise typer.BadParameter(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
    source = file or SqlSettings(url_env=url_env, table=table, query=query)
    hints = EventHints(events, event_id, event_date, event_start, horizon_days) if events else None
    request = InitOptions(
        source, id, label, positive, ignore or (), as_of, format, hints, date_column
    )
    folder = project or Path()
    for line in start_project(folder, request):
        show(line)
    show(f"Wrote {folder / 'churn.toml'} and {folder / 'expectations'}/. Next: churn train.")


@commands.command("import")
def import_snapshots(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="Dated files such as in/{as_of}.csv, or a table.")
    ],
    date_column: DateColumn = None,
    project: ProjectFolder = None,
) -> None:
    """Keep past extracts as snapshots, to learn from and to backfill."""
    from churn.ingestion.project_history import import_extracts
    from churn.outcomes.month_ends import describe_months

    days = import_extracts(options.open_project(project), file, date_column)
    show(f"Imported {len(days):,} snapshots, {min(days)} to {max(days)}.")
    for line in describe_months(days) if date_column else ():
        show(line)


@commands.command()
def demo(project: ProjectFolder = None) -> None:
    """Train and score for a simulated company, in ./churn-demo."""
    from churn_flows.demo import run_demo

    run_demo(Path(project or "churn-demo"))
