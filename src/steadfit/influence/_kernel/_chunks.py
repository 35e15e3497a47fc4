"""Map a function over chunks of rows, on as many threads as there are cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from queue import Empty, SimpleQueue
from typing import TypeVar

import numba

_Result = TypeVar("_Result")

# Fixed, so that sums do not depend on the number of threads. A multiple of a bitmap word.
CHUNK_ROWS = 1 << 18


def count_chunks(n_rows: int) -> int:
    return -(-n_rows // CHUNK_ROWS)


def rows_of(chunk: int) -> slice:
    return slice(chunk * CHUNK_ROWS, (chunk + 1) * CHUNK_ROWS)


def words_of(chunk: int) -> slice:
    return slice(chunk * CHUNK_ROWS // 64, (chunk + 1) * CHUNK_ROWS // 64)


def map_chunks(function: Callable[[int], _Result], n_rows: int) -> list[_Result]:
    """`function(chunk)` for each chunk number, in order.

    The threads belong to this call, so it is safe from several threads and after a fork, which
    Numba's own threading layers are not.
    """
    n_chunks = count_chunks(n_rows)
    n_threads = min(numba.config.NUMBA_NUM_THREADS, n_chunks // 2)  # type: ignore[attr-defined]
    if n_threads < 2:
        return [function(chunk) for chunk in range(n_chunks)]
    # The caller works too, and no future is made for a chunk: a pass can take under 1 ms.
    waiting: SimpleQueue[int] = SimpleQueue()
    for chunk in range(n_chunks):
        waiting.put(chunk)
    results: dict[int, _Result] = {}

    def work() -> None:
        while True:
            try:
                chunk = waiting.get_nowait()
            except Empty:
                return
            results[chunk] = function(chunk)

    with ThreadPoolExecutor(n_threads - 1) as pool:
        helpers = [pool.submit(work) for _ in range(n_threads - 1)]
        work()
        for helper in helpers:
            helper.result()
    return [results[chunk] for chunk in range(n_chunks)]
