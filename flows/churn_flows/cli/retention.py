"""The commands that hand customers' data out, or remove it.

Neither is a flow: Prefect would keep the ids that they are given.
"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from churn.validation.checks import operator
from churn_flows.cli.options import ProjectFolder, open_project
from churn_flows.terminal import show

commands = typer.Typer()


class Exportable(StrEnum):
    SCORES = "scores"
    CALL_LIST = "call-list"


@commands.command()
def export(
    what: Annotated[Exportable, typer.Argument(help="Which view to write.")] = Exportable.SCORES,
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FILE]", help="A .csv, .xlsx or .parquet file. By default, a CSV in exports/."
        ),
    ] = None,
    top: Annotated[
        int | None, typer.Option(min=1, max=2**31, metavar="N", help="Only the first N rows.")
    ] = None,
    project: ProjectFolder = None,
) -> None:
    """Write the live scores or today's call list to a file."""
    from churn.retention.export import export

    for line in export(open_project(project), what.value, file, top):
        show(line)


@commands.command()
def erase(
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="As churn_scores spells them.")],
    project: ProjectFolder = None,
) -> None:
    """Remove customers from everything that the project keeps, and from every later run."""
    from churn.erasure.erase import erase

    erasure = erase(open_project(project), ids, operator())
    removed = [f"- {kind}: {count:,}" for kind, count in erasure.removed.items() if count]
    show("\n".join(["Removed:", *removed]) if removed else "There was nothing to remove.")
    if erasure.not_found:
        show(f"Found nowhere, so check the spelling: {', '.join(sorted(erasure.not_found))}")
    show("Later runs, imports and backfills will skip every id given. Keep erased.json for that.")
    show("\n".join(["Beyond reach:", *(f"- {place}" for place in erasure.beyond_reach)]))
