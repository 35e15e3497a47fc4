"""BLAS threading for long runs of small products."""

from contextlib import AbstractContextManager, nullcontext

from threadpoolctl import threadpool_limits

_FLOPS_WORTH_SHARING = 1e9


def blas_threads_for(flops_per_call: float) -> AbstractContextManager[object]:
    """One thread unless each call is large: idle BLAS threads spin, and stall a busy machine."""
    if flops_per_call > _FLOPS_WORTH_SHARING:
        return nullcontext()
    return threadpool_limits(1, user_api="blas")
