"""Turns the pointers that a script passes to a launch into arrays over the same bytes."""

import ctypes
from collections.abc import Sequence
from numbers import Integral
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from npusim.api.kernel import Kernel
from npusim.base.errors import InputError
from npusim.base.finding import Finding
from npusim.core.options import Options


class Memory:
    """Knows the live storages whose address a script has taken, since an address has no size."""

    def __init__(self) -> None:
        self._is_on_host: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()

    def remember(self, storage: Any, *, is_on_host: bool = False) -> None:
        """Note a storage of torch's for as long as it lives."""
        self._is_on_host[storage] = is_on_host

    def arguments(
        self, kernel: Kernel, args: Sequence[Any], entry: str
    ) -> tuple[list[Any], list[Finding]]:
        """Convert a launch's arguments for `Kernel.run`, and warn of tensors left on the host.

        As on a card, a tensor stands for the address of its first element, whatever its strides.
        The kernel may use the rest of its storage.
        """
        wanted = kernel.program.parameters(Options(entry=entry))
        values, findings = list(args), []
        for index, (parameter, value) in enumerate(zip(wanted, args, strict=False)):
            what = f"argument {index + 1} of {entry}"
            if not parameter.is_buffer:
                values[index] = _scalar(value)
            elif (address := self._address(value)) is not None:
                values[index], is_on_host = self._bytes_at(address, what) if address else (0, False)
                if is_on_host:
                    message = f"{what} is a tensor on the host, which a card cannot reach"
                    findings.append(Finding("arguments", "warning", message, hint="call .npu()"))
        return values, findings

    def _address(self, value: Any) -> int | None:
        """Give the address that a value stands for, or None for an array that knows its size."""
        if hasattr(value, "untyped_storage"):
            self._is_on_host.setdefault(value.untyped_storage(), False)
            return int(value.data_ptr())
        if isinstance(value, ctypes.c_void_p):
            return value.value or 0
        return int(value) if isinstance(value, Integral) else None

    def _bytes_at(self, address: int, what: str) -> tuple[np.ndarray[Any, Any], bool]:
        """Give the bytes from an address to the end of its storage, and if that is on the host."""
        for storage, is_on_host in self._is_on_host.items():
            if 0 <= (offset := address - storage.data_ptr()) < storage.nbytes():
                rest = (ctypes.c_uint8 * (storage.nbytes() - offset)).from_address(address)
                return np.frombuffer(rest, np.uint8), is_on_host
        hint = "pass a tensor, or the data_ptr() of one that the script still holds"
        raise InputError(f"{what} is an address that is in no live tensor", hint=hint)


def _scalar(value: Any) -> Any:
    """Unwrap a number from a ctypes scalar or a tensor of one element."""
    if isinstance(value, ctypes._SimpleCData):
        return value.value
    return value.item() if hasattr(value, "numel") and value.numel() == 1 else value
