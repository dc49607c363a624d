"""Reads and writes the files that hold arrays: `.npy`, `.safetensors` and raw bytes."""

import io
import re
from pathlib import Path
from typing import IO

import numpy as np

from npusim.base.errors import InputError, suggestion
from npusim.base.text import read_bytes
from npusim.isa.numerics.formats import FORMATS, Array

MAX_ARRAY_BYTES = 8 << 30
_TENSOR_IN_FILE = re.compile(r"(.+?\.safetensors):(.+)", re.IGNORECASE)
_NPY_MAGIC = b"\x93NUMPY"
_ZIP_MAGIC = b"PK\x03\x04"
_E5M2_HEADER = b"{'descr': '<f1'"
"""How `numpy.save` describes an e5m2 array, though `numpy.load` then refuses it."""

_FROM_TORCH = "use safetensors.torch.save_file, or numpy.save of tensor.numpy()"
_NOT_READ = {
    **dict.fromkeys((".pt", ".pth", ".ckpt"), ("a PyTorch file", _FROM_TORCH)),
    **dict.fromkeys((".pkl", ".pickle"), ("a pickle", "load it, and use numpy.save")),
    **dict.fromkeys(
        (".csv", ".tsv"), ("a table in text", "read it with numpy.loadtxt, and use numpy.save")
    ),
    **dict.fromkeys(
        (".npz", ".h5", ".hdf5", ".mat", ".onnx", ".gguf"),
        ("an archive of arrays", "save each with numpy.save"),
    ),
    **dict.fromkeys((".gz", ".xz", ".zip", ".zst"), ("compressed", "unpack it first")),
}
"""What each kind of file is whose bytes are not an array's, and what to do about it."""
_SAFETENSORS_TYPES = {"BOOL": "i1", "F8_E4M3": "e4m3", "F8_E5M2": "e5m2", "F8_E8M0": "e8m0"}
"""The types whose name, in lower case, is not npusim's."""


def split_tensor(name: str) -> tuple[str, str | None]:
    """Split `model.safetensors:wq` into a file and the name of a tensor, which may be absent."""
    match = _TENSOR_IN_FILE.fullmatch(name)
    return (match[1], match[2]) if match else (name, None)


def read_array(path: Path, tensor: str | None = None, *, wants_bytes: bool = False) -> Array:
    """Read a file's array. With `wants_bytes`, no kind of file is refused."""
    suffix = path.suffix.lower()
    if suffix in _NOT_READ and not wants_bytes:
        what, advice = _NOT_READ[suffix]
        raise InputError(f"{path} is {what}", hint=f"{advice}; add :u8 to take its very bytes")
    data = read_bytes(path, MAX_ARRAY_BYTES)
    if suffix == ".safetensors":
        return _read_safetensors(path, data, tensor)
    if suffix == ".npy" or data.startswith(_NPY_MAGIC):
        return _read_npy(path, data)
    if data.startswith(_ZIP_MAGIC) and not wants_bytes:
        hint = f"{_FROM_TORCH}; add :u8 to take its very bytes"
        raise InputError(f"{path} is a zip archive, such as torch.save writes", hint=hint)
    return np.frombuffer(data, np.uint8).copy()


def write_npy(file: IO[bytes], array: Array) -> None:
    """Save an array."""
    np.save(file, storable(array))


def storable(array: Array) -> Array:
    """View an array of a type that NumPy lacks as records of one field with the type's name."""
    if array.dtype.isbuiltin == 2:
        return array.view([(array.dtype.name, f"V{array.itemsize}")])
    return array


def _read_npy(path: Path, data: bytes) -> Array:
    is_e5m2 = data.startswith(_E5M2_HEADER, 10)
    if is_e5m2:
        data = data.replace(b"<f1", b"|V1", 1)
    try:
        array = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    except Exception as why:  # NumPy's header parser lets many types through
        raise InputError(f"{path} is not a readable .npy array: {why}") from None
    array = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    fields = ("float8_e5m2",) if is_e5m2 else array.dtype.names
    for element in FORMATS.values():
        if fields == (element.storage,) and array.itemsize == element.size:
            return array.view(element.dtype)
    return array


def _read_safetensors(path: Path, data: bytes, name: str | None) -> Array:
    from safetensors import SafetensorError, deserialize

    try:
        tensors = dict(deserialize(data))
    except SafetensorError as why:
        raise InputError(f"{path} is not a readable safetensors file: {why}") from None
    listed = f"it has {', '.join(sorted(tensors)[:12]) or 'none'}"
    if name is None:
        if len(tensors) != 1:
            hint = f"write {path.name}:NAME; {listed}"
            raise InputError(f"{path} holds {len(tensors)} tensors", hint=hint)
        (name,) = tensors
    if name not in tensors:
        raise InputError(f"{path} has no tensor '{name}'", hint=suggestion(name, tensors) or listed)
    tensor = tensors[name]
    raw = np.frombuffer(tensor["data"], np.uint8).copy()
    element = FORMATS.get(_SAFETENSORS_TYPES.get(tensor["dtype"], tensor["dtype"].lower()))
    if element is None:  # such as packed four-bit floats
        return raw
    try:
        return raw.view(element.dtype).reshape(tensor["shape"] or 1)
    except ValueError as why:
        raise InputError(f"{path} has a tensor '{name}' that no array can hold: {why}") from None
