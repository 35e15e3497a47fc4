"""Vectors on disk, by content digest. Each batch is committed, so an interrupted run resumes."""

import os
import sqlite3
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from steadfit._core.errors import DataWarning

Vectors = dict[bytes, np.ndarray]


class VectorCache:
    """One SQLite file per network. With no name, or after a failure, it holds nothing."""

    def __init__(self, name: str | None) -> None:
        self._database: sqlite3.Connection | None = None
        if name is None:
            return
        folder = os.environ.get("STEADFIT_CACHE") or user_cache_path("steadfit", appauthor=False)
        self._path = Path(folder).expanduser() / "embeddings" / f"{name}.sqlite"
        with self._tolerating_failure():
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(self._path, timeout=30)
            self._database.execute(
                "CREATE TABLE IF NOT EXISTS vectors (digest BLOB PRIMARY KEY, vector BLOB)"
            )

    def find(self, digests: Iterable[bytes]) -> Vectors:
        found: Vectors = {}
        if self._database is not None:
            with self._tolerating_failure():
                for digest in digests:
                    query = "SELECT vector FROM vectors WHERE digest = ?"
                    for (vector,) in self._database.execute(query, (digest,)):
                        found[digest] = np.frombuffer(vector, dtype="<f4")
        return found

    def keep(self, vectors: Vectors) -> None:
        if self._database is not None:
            rows = [(digest, vector.astype("<f4").tobytes()) for digest, vector in vectors.items()]
            with self._tolerating_failure(), self._database:
                self._database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)

    def close(self) -> None:
        if self._database is not None:
            self._database.close()
            self._database = None

    @contextmanager
    def _tolerating_failure(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            self.close()
            warnings.warn(
                f"Embeddings are not being cached, because {self._path} cannot be used "
                f"({getattr(error, 'strerror', None) or error}). Delete that file if it is "
                "damaged, or set STEADFIT_CACHE to a folder that you can write to.",
                DataWarning,
                stacklevel=2,
            )
