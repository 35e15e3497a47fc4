"""A set of rows put into words."""

from steadfit.describe._describe import describe_rows
from steadfit.describe._result import Condition, Description

__all__ = ["Condition", "Description", "describe_rows"]
