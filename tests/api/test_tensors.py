"""Tensors of other libraries are taken in place."""

import ctypes
import gc
import weakref
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import npusim
from npusim.memory.host import as_argument
from tests.support import EXAMPLES


class Exporter:
    """Offers an array through DLPack alone, under another of the protocol's type codes if asked."""

    def __init__(self, array, code=None, device=1):
        self.array, self.code, self.device = array, code, device

    def __dlpack_device__(self):
        return self.device, 0

    def __dlpack__(self, max_version=None):
        capsule = self.array.__dlpack__(max_version=(1, 0))
        if self.code:
            get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
            record = get(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
            ctypes.c_uint8.from_address(record + 52).value = self.code
        return capsule


class OldExporter(Exporter):
    def __dlpack__(self):
        return self.array.__dlpack__()


class Interface:
    def __init__(self, array):
        self.array, self.__array_interface__ = array, array.__array_interface__


class LikeTorch(Exporter):
    is_cpu, layout = True, "torch.strided"
    is_neg = is_conj = staticmethod(lambda: False)

    def __init__(self, array):
        self.array, self.shape, self.dtype = array, array.shape, f"torch.{array.dtype.name}"
        self.data_ptr, self.element_size = lambda: array.ctypes.data, lambda: array.itemsize
        low, high = np.lib.array_utils.byte_bounds(array)
        self.untyped_storage = lambda: SimpleNamespace(
            data_ptr=lambda: low, nbytes=lambda: high - low
        )
        self.stride = lambda: tuple(each // array.itemsize for each in array.strides)


@pytest.mark.parametrize("wrap", [Exporter, OldExporter, Interface, LikeTorch])
def test_a_kernel_writes_the_callers_tensor(wrap):
    a, b = np.random.default_rng(0).random((2, 64, 256), np.float32)
    c = np.zeros((256, 64), np.float32).T
    npusim.load(EXAMPLES / "pto" / "vector_add.pto").run(wrap(a), wrap(b), wrap(c))
    assert (c == a + b).all()


@pytest.mark.parametrize(
    ("name", "code"), [("bfloat16", 4), ("float8_e4m3fn", 10), ("float8_e5m2", 12)]
)
def test_narrow_floats_keep_their_type(name, code):
    values = np.arange(12).astype(getattr(ml_dtypes, name)).reshape(3, 4)[1:, ::2]
    for tensor in Exporter(values.view(f"u{values.itemsize}"), code), LikeTorch(values):
        seen = as_argument(tensor)
        assert (seen.dtype, seen.tolist()) == (values.dtype, values.tolist())
        assert np.shares_memory(seen, values)


@pytest.mark.parametrize("flag", ["is_neg", "is_conj"])
def test_a_lazily_negated_tensor_is_refused(flag):
    tensor = LikeTorch(np.ones(4))
    setattr(tensor, flag, lambda: True)
    with pytest.raises(npusim.InputError, match="resolve_neg"):
        as_argument(tensor)


def test_a_read_only_tensor_stays_so():
    array = np.zeros(4)
    array.flags.writeable = False
    assert not as_argument(Exporter(array)).flags.writeable


def test_a_tensor_lives_just_as_long_as_its_view():
    array = np.arange(4.0)
    alive, seen = weakref.ref(array), as_argument(Exporter(array))
    del array
    gc.collect()
    assert alive() is not None
    del seen
    assert alive() is None


def test_a_tensor_on_another_device_is_refused():
    with pytest.raises(npusim.InputError, match="not in the host's memory"):
        as_argument(Exporter(np.zeros(4), device=2))
