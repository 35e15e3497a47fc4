"""The condition G(S) > 0 for every set of size k."""

import numpy as np

from steadfit._core.types import Floats

# G is a difference of sums, so a value below this share of the total is not known to be positive.
SMALLEST_SHARE = 1e-12


def largest_valid_k(c: Floats, total: float) -> int:
    """The largest k for which `total` exceeds the sum of the k largest c; 0 if there is none."""
    # Summing from the small end keeps the remainders accurate just where they approach zero.
    remainders = np.sort(c)
    np.cumsum(remainders, out=remainders)
    needed = SMALLEST_SHARE * total - (total - float(c.sum()))
    if needed < 0:
        return c.size
    must_keep = int(np.searchsorted(remainders, needed, side="right")) + 1
    return max(c.size - must_keep, 0)
