"""DuckDB connections that never download anything or write to the working folder."""

import glob
from pathlib import Path

import duckdb


def connect(*, may_read_files: bool) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": "",
        }
    )
    connection.execute("SET enable_progress_bar = false")
    if not may_read_files:
        connection.execute("SET enable_external_access = false")
    return connection


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def file_literal(path: Path) -> str:
    """DuckDB reads every file name as a pattern, so `a[1].csv` would otherwise be `a1.csv`."""
    return literal(glob.escape(str(path.resolve())))
