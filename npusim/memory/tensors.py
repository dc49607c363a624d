"""Tensors of other libraries as NumPy arrays over the same bytes.

`numpy.from_dlpack` refuses bf16 and fp8, and makes an older producer's tensor read-only, so the
DLPack record is read here. Its layout and type codes are those of `dlpack.h` 1.1.
"""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npusim.base.errors import InputError

_HOST_DEVICES = (1, 3)
"""DLPack's codes for the CPU, and for pinned host memory."""
_READ_ONLY = 1
_TYPE_CODES = {
    0: "int{}",
    1: "uint{}",
    2: "float{}",
    4: "bfloat{}",
    5: "complex{}",
    6: "bool",
    10: "float8_e4m3fn",
    12: "float8_e5m2",
    14: "float8_e8m0fnu",
}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p * 2),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


class _Memory:
    """Describes host bytes to NumPy, and keeps their owner alive."""

    def __init__(self, owner: object, interface: dict[str, Any]) -> None:
        self.owner = owner
        self.__array_interface__ = interface


def array_at(
    owner: object,
    address: int,
    shape: Sequence[int],
    dtype: np.dtype[Any],
    strides: Sequence[int] | None = None,
    *,
    writable: bool = True,
) -> NDArray[Any]:
    """View host memory that `owner` keeps alive. Strides count elements."""
    if 0 in shape:
        return np.empty(shape, dtype)
    interface = {
        "version": 3,
        "data": (address, not writable),
        "typestr": f"|V{dtype.itemsize}",
        "shape": tuple(shape),
        "strides": strides and tuple(stride * dtype.itemsize for stride in strides),
    }
    return np.asarray(_Memory(owner, interface)).view(dtype)


def from_tensor(tensor: Any) -> NDArray[Any]:
    """View a torch tensor, or anything else with DLPack, as an array."""
    if hasattr(tensor, "data_ptr") and hasattr(tensor, "is_cpu"):
        return _from_torch(tensor)
    if tensor.__dlpack_device__()[0] not in _HOST_DEVICES:
        raise _elsewhere()
    try:
        capsule = tensor.__dlpack__(max_version=(1, 1))
    except TypeError:  # a producer from before DLPack 1.0
        capsule = tensor.__dlpack__()
    name = _python_call("PyCapsule_GetName", ctypes.c_char_p)(capsule)
    address = _python_call("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.c_char_p)(capsule, name)
    if name == b"dltensor_versioned":
        managed = _VersionedTensor.from_address(address)
        record, writable = managed.tensor, not managed.flags & _READ_ONLY
    else:
        record, writable = _Tensor.from_address(address), True
    if record.bits * record.lanes % 8:
        raise InputError(f"a tensor has elements of {record.bits} bits", hint="view it as uint8")
    kind = _TYPE_CODES.get(record.code, "") if record.lanes == 1 else ""
    dtype = _dtype(kind.format(record.bits), record.bits * record.lanes // 8)
    shape = record.shape[: record.ndim] if record.ndim else ()
    strides = record.strides[: record.ndim] if record.strides and shape else None
    start = record.data + record.byte_offset
    return array_at(capsule, start, shape, dtype, strides, writable=writable)


def _from_torch(tensor: Any) -> NDArray[Any]:
    """View a torch tensor in its storage. Its DLPack refuses gradients, and until lately fp8."""
    if not tensor.is_cpu:
        raise _elsewhere()
    if str(tensor.layout) != "torch.strided":
        raise InputError(f"a tensor has the layout {tensor.layout}", hint="pass tensor.to_dense()")
    if tensor.is_neg() or tensor.is_conj():
        hint = "pass tensor.resolve_conj().resolve_neg()"
        raise InputError("a tensor has a change of sign that is not in its bytes yet", hint=hint)
    dtype = _dtype(str(tensor.dtype).removeprefix("torch."), tensor.element_size())
    storage = tensor.untyped_storage()
    whole = array_at(storage, storage.data_ptr(), [storage.nbytes()], np.dtype(np.uint8))
    offset = 0 if 0 in tensor.shape else tensor.data_ptr() - storage.data_ptr()
    strides = [stride * dtype.itemsize for stride in tensor.stride()]
    return np.ndarray(tuple(tensor.shape), dtype, whole, offset, strides if whole.size else None)


def _dtype(name: str, size: int) -> np.dtype[Any]:
    """Find the NumPy type of a name. One that has none, such as packed fp4, is raw bytes."""
    import ml_dtypes

    found = getattr(ml_dtypes, name, None) or np.sctypeDict.get(name)
    return np.dtype(found or f"u{size}")


def _python_call(name: str, result: Any, *others: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, ctypes.py_object, *others)((name, ctypes.pythonapi))


def _elsewhere() -> InputError:
    return InputError("a tensor is not in the host's memory", hint="move it there, as with .cpu()")
