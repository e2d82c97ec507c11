"""The arguments and options that several commands share."""

from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from churn.validation.checks import Waiver, operator

if TYPE_CHECKING:
    from churn.project import Project


def _parse_date(text: str) -> date:
    return datetime.strptime(text.strip(), "%Y-%m-%d").date()


def date_option(name: str, help: str) -> object:
    return typer.Option(name, parser=_parse_date, metavar="YYYY-MM-DD", help=help)


def _project_folder(context: typer.Context, given: Path | None) -> Path | None:
    """Return `--project`, which may stand before the command as well as after it."""
    context.obj = given or context.obj
    return cast(Path | None, context.obj)


ProjectFolder = Annotated[
    Path | None,
    typer.Option(
        "--project",
        metavar="DIR",
        callback=_project_folder,
        help="The project's folder, if not the current one.",
    ),
]
File = Annotated[
    Path | None,
    typer.Argument(metavar="[FILE]", help="A file to read in place of the source in churn.toml."),
]
AsOf = Annotated[date | None, date_option("--as-of", "The date of the data.")]
Accept = Annotated[
    list[str] | None,
    typer.Option(metavar="CHECK", help="Let this failed check pass, in this run only."),
]
Because = Annotated[str, typer.Option(metavar="TEXT", help="The reason, for the record.")]


def read_project(folder: Path | None) -> "Project":
    from churn.project import Project

    return Project(folder or ".")


def open_project(folder: Path | None) -> "Project":
    """Return the project, with its database brought up to date."""
    project = read_project(folder)
    project.migrate()
    return project


def waiver(accept: list[str] | None, because: str) -> Waiver:
    if accept and not because.strip():
        raise typer.BadParameter('it needs --because "why"', param_hint="--accept")
    return Waiver(tuple(accept or ()), because, operator() if accept else "")


def absolute(file: Path | None) -> str | None:
    return str(file.parent.resolve() / file.name) if file else None
