"""The arguments and options that several commands share."""

from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from churn.validation.checks import Waiver, operator

if TYPE_CHECKING:
    from churn.project import Project


def _parse_date(text: str) -> date:
    return datetime.strptime(text.strip(), "%Y-%m-%d").date()


def date_option(name: str, help: str) -> object:
    return typer.Option(name, parser=_parse_date, metavar="YYYY-MM-DD", help=help)


ProjectFolder = Annotated[
    Path | None,
    typer.Option("--project", metavar="DIR", help="The project's folder, if not the current one."),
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


def remember_project(context: typer.Context, project: ProjectFolder = None) -> None:
    """Keep `--project` for the command, since it may stand before it as well as after."""
    context.obj = project


def folder_of(context: typer.Context, project: Path | None) -> Path:
    return Path(project or context.obj or ".")


def read_project(context: typer.Context, project: Path | None) -> "Project":
    from churn.project import Project

    return Project(folder_of(context, project))


def open_project(context: typer.Context, project: Path | None) -> "Project":
    """Return the project, with its database brought up to date."""
    opened = read_project(context, project)
    opened.migrate()
    return opened


def waiver(accept: list[str] | None, because: str) -> Waiver:
    if accept and not because.strip():
        raise typer.BadParameter('it needs --because "why"', param_hint="--accept")
    return Waiver(tuple(accept or ()), because, operator() if accept else "")


def absolute(file: Path | None) -> str | None:
    return str(file.parent.resolve() / file.name) if file else None
