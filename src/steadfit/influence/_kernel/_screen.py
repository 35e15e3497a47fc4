"""Sort all rows into surely in, surely out and undecided: a map over chunks, and a small reduce."""

import math

import numpy as np

from steadfit._core.types import Floats, Ints
from steadfit.influence._kernel import _passes
from steadfit.influence._kernel._bracket import Bracket
from steadfit.influence._kernel._chunks import count_chunks, map_chunks, rows_of, words_of
from steadfit.influence._kernel._terms import Terms


class Screen:
    """Where each row stands, provided that the optimum lies in the bracket. Two bits a row."""

    def __init__(self, terms: Terms, bracket: Bracket) -> None:
        self._terms = terms
        self._inside = np.empty(-(-terms.n_rows // 64), dtype=np.uint64)
        self._undecided = np.empty_like(self._inside)

        def classify(chunk: int) -> tuple[int, int, float, float]:
            words = words_of(chunk)
            return _passes.classify(
                *terms.view(rows_of(chunk)), bracket[:], self._inside[words], self._undecided[words]
            )

        n_inside, n_undecided, w, c = zip(*map_chunks(classify, terms.n_rows), strict=True)
        self._inside_counts, self._undecided_counts = np.array(n_inside), np.array(n_undecided)
        self.inside_w, self.inside_c = math.fsum(w), math.fsum(c)

    @property
    def n_inside(self) -> int:
        return int(self._inside_counts.sum())

    @property
    def n_undecided(self) -> int:
        return int(self._undecided_counts.sum())

    def drop_copies(self, common: Floats, limit: int) -> Ints:
        """Rule out all but the first `limit` copies of each (w, c) pair; count those dropped."""
        n_seen = np.zeros(len(common), dtype=np.intp)
        for chunk in range(count_chunks(self._terms.n_rows) if len(common) else 0):
            self._undecided_counts[chunk] -= _passes.drop_copies(
                *self._terms.view(rows_of(chunk)),
                self._undecided[words_of(chunk)],
                common,
                n_seen,
                limit,
            )
        return np.maximum(n_seen - limit, 0)

    def undecided_terms(self) -> Terms:
        """w and c of the undecided rows, in order of position."""
        edges = _edges(self._undecided_counts)
        w, c = np.empty((2, edges[-1]))

        def gather(chunk: int) -> None:
            places = slice(edges[chunk], edges[chunk + 1])
            bitmap = self._undecided[words_of(chunk)]
            _passes.gather(*self._terms.view(rows_of(chunk)), bitmap, w[places], c[places])

        map_chunks(gather, self._terms.n_rows)
        return Terms(w, c)

    def complete(self, picked: Ints) -> Ints:
        """The rows inside, merged with those at these ascending places among the undecided."""
        edges = _edges(self._undecided_counts)
        chosen = np.zeros(edges[-1], dtype=bool)
        chosen[picked] = True
        row_edges = _edges(self._inside_counts) + np.searchsorted(picked, edges)
        rows = np.empty(row_edges[-1], dtype=np.intp)

        def merge(chunk: int) -> None:
            inside, undecided = self._inside[words_of(chunk)], self._undecided[words_of(chunk)]
            _passes.admit(inside, undecided, chosen[edges[chunk] : edges[chunk + 1]])
            places = slice(row_edges[chunk], row_edges[chunk + 1])
            _passes.list_rows(inside, rows_of(chunk).start, rows[places])

        map_chunks(merge, self._terms.n_rows)
        return rows


def _edges(counts: Ints) -> Ints:
    return np.concatenate([[0], np.cumsum(counts)])
