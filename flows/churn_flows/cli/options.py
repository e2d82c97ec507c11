"""The arguments and options that several commands share."""

import getpass
import socket
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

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
    """`--project` may stand before the command as well as after it."""
    context.obj = project


def folder_of(context: typer.Context, project: Path | None) -> Path:
    return Path(project or context.obj or ".")


def open_project(context: typer.Context, project: Path | None) -> "Project":
    from churn.project import Project

    return Project(folder_of(context, project))


def absolute(file: Path | None) -> str | None:
    return str(file.parent.resolve() / file.name) if file else None


def operator() -> str:
    """Who is running this command, for the record."""
    return f"{getpass.getuser()}@{socket.gethostname()}"
