"""Parquet files as a Dask frame, on a cluster that is already running or on a local one."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from steadfit._core.errors import InputError


@contextmanager
def parquet_on_cluster(pattern: str, scheduler: str) -> Iterator[Any]:
    """The files that match `pattern`, while a client of `scheduler` is Dask's default."""
    try:
        import dask.dataframe as dd
        from distributed import Client, LocalCluster
    except ImportError as error:
        raise InputError(
            '--scheduler needs Dask. Install it with: pip install "steadfit[distributed]"'
        ) from error
    try:
        frame = dd.read_parquet(pattern)
    except (OSError, ValueError, IndexError) as error:
        cause = str(error).partition("\n")[0].removeprefix("An error occurred while calling ")
        raise InputError(
            f"Cannot read {pattern} as Parquet ({cause}). With --scheduler, DATA is a Parquet "
            'file, a folder of them, or a quoted pattern such as "data/*.parquet".'
        ) from error
    if not len(frame.columns):
        raise InputError(f"No Parquet file matches {pattern}. Check the path.")
    with ExitStack() as stack:
        address: Any = scheduler
        if scheduler == "local":
            address = stack.enter_context(
                LocalCluster(host="127.0.0.1", dashboard_address=None, silence_logs=logging.ERROR)
            )
        try:
            stack.enter_context(Client(address))
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot reach a Dask scheduler at {scheduler}. Give the address that "
                "`dask scheduler` prints, or `--scheduler local`."
            ) from error
        yield frame
