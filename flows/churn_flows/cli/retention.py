"""The commands that hand customers' data out, or remove it."""

import typer

commands = typer.Typer()
