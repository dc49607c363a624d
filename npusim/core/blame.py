"""Ties what goes wrong inside an op's definition to the op's place in the kernel."""

from npusim.base.errors import Error, LimitError, UnexpectedError
from npusim.core.op import Site

FAILURES = (
    Error,
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    MemoryError,
    NameError,
    TypeError,
    ValueError,
)
"""What a definition may raise: an `Error` on purpose, and the others by mistake."""


def blame(failure: Exception, site: Site) -> Error:
    """Turn a failure into an npusim error at a site. Python's own exception stays as its cause."""
    if isinstance(failure, Error):
        return failure.at(site.location)
    error: Error
    if isinstance(failure, MemoryError):
        error = LimitError(f"{site.name} needs more memory than this computer has", site.location)
    else:
        error = UnexpectedError(
            f"npusim could not run {site.name}: {failure!r}",
            site.location,
            hint="check its operands; if they are right, this is a bug in npusim",
        )
    error.__cause__ = failure
    return error
