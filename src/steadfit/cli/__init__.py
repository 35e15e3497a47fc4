"""The `steadfit` command. Its modules import heavy libraries inside functions, for `--help`."""

from steadfit.cli._app import main

__all__ = ["main"]
