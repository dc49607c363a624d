"""Ties what goes wrong inside an op's definition to the op's place in the kernel."""

from npusim.core.errors import Error, InputError
from npusim.core.op import Site

FAILURES = (Error, ArithmeticError, AttributeError, LookupError, MemoryError, TypeError, ValueError)
"""Definitions assume well-typed operands. Ill-typed ones surface as these, mostly from NumPy."""


def blame(failure: Exception, site: Site) -> Error:
    """The failure as an npusim error at this site."""
    if isinstance(failure, Error):
        return failure.at(site.location)
    error = InputError(f"the operands of {site.name} do not fit it: {failure}", site.location)
    error.__cause__ = failure
    return error
