"""Ties what goes wrong inside an op's definition to the op's place in the kernel."""

from npusim.base.errors import Error, InputError, LimitError
from npusim.core.op import Site

FAILURES = (Error, ArithmeticError, AttributeError, LookupError, MemoryError, TypeError, ValueError)
"""Definitions assume well-typed operands. Ill-typed ones surface as these, mostly from NumPy."""


def blame(failure: Exception, site: Site) -> Error:
    """The failure as an npusim error at this site. Python's own account stays as its cause."""
    if isinstance(failure, Error):
        return failure.at(site.location)
    error: Error
    if isinstance(failure, MemoryError):
        error = LimitError(f"{site.name} needs more memory than this computer has", site.location)
    else:
        hint = "check their number, order, types and shapes, and those of its results"
        error = InputError(f"the operands of {site.name} do not fit it", site.location, hint=hint)
    error.__cause__ = failure
    return error
