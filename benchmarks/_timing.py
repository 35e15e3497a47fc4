"""Timing shared by the benchmarks."""

import time
from collections.abc import Callable


def best_seconds(function: Callable[[], object], repeats: int = 5) -> float:
    """The shortest of several runs, which is the one least disturbed by other processes."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        function()
        times.append(time.perf_counter() - began)
    return min(times)


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"
