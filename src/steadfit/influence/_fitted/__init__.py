"""Models fitted by other packages, none of which is imported unless the model came from it."""

from steadfit.influence._fitted._adopt import adopt
from steadfit.influence._fitted._reproduce import check_reproduced

__all__ = ["adopt", "check_reproduced"]
