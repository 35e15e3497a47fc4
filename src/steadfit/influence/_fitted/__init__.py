"""Models fitted by other packages, none of which is imported unless the model came from it."""

from ._adopt import adopt
from ._adopted import Adopted
from ._reproduce import check_reproduced

__all__ = ["Adopted", "adopt", "check_reproduced"]
