"""The commands for whoever keeps the job running."""

import typer

commands = typer.Typer()
