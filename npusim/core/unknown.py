"""The scalar that a cycles-only run loads from memory whose writes it skipped."""

from typing import NoReturn, Self

from npusim.base.errors import UnsupportedError


class Unknown:
    """Flows through arithmetic, and refuses to decide a branch or an address."""

    def _absorb(self, *_: object) -> Self:
        return self

    def refuse(self) -> NoReturn:
        """Raise the error for a run that needs the value which was skipped."""
        raise UnsupportedError(
            "control flow or an address depends on a value that this cycles-only run skipped",
            hint="run with values",
        )

    __add__ = __sub__ = __mul__ = __floordiv__ = __truediv__ = __mod__ = _absorb
    __radd__ = __rsub__ = __rmul__ = __rfloordiv__ = __rtruediv__ = __rmod__ = _absorb
    __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = _absorb
    __rand__ = __ror__ = __rxor__ = __rlshift__ = __rrshift__ = _absorb
    __neg__ = __invert__ = __abs__ = __lt__ = __le__ = __gt__ = __ge__ = _absorb
    __eq__ = __ne__ = _absorb  # type: ignore[assignment]
    __bool__ = __index__ = __int__ = __float__ = __hash__ = refuse


UNKNOWN = Unknown()
