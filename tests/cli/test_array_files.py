"""Arrays from files and generators."""

import json
import pickle
import struct
import tracemalloc
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import npusim
from npusim.api.arrays import make_value
from tests.support import EXAMPLES

NARROW = {
    "bf16": ml_dtypes.bfloat16,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
}
MATMUL = ["run", EXAMPLES / "linx" / "matmul.elf"]


def save_safetensors(path, **tensors):
    """Write the format by hand: the length of a JSON header, the header, then the data."""
    header, data = {}, b""
    for name, (dtype, array) in tensors.items():
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    text = json.dumps(header).encode()
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + data)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("F32", np.float32), ("I64", np.int64), ("BF16", NARROW["bf16"]), ("F8_E4M3", NARROW["e4m3"])],
)
def test_safetensors_keep_their_type_and_shape(tmp_path, name, dtype):
    want = np.arange(6).reshape(2, 3).astype(dtype)
    save_safetensors(tmp_path / "one.safetensors", w=(name, want))
    save_safetensors(
        tmp_path / "two.safetensors", a=("U8", np.uint8([1])), **{"l.0.w": (name, want)}
    )
    for spec in ("one.safetensors", "two.safetensors:l.0.w"):
        got = make_value(spec, tmp_path)
        np.testing.assert_array_equal(got, want, strict=True)
        assert got.flags.writeable


def test_a_suite_takes_its_arguments_and_goldens_from_one_safetensors_file(cli):
    a, b = np.random.default_rng(0).random((2, 64, 256), np.float32)
    save_safetensors("t.safetensors", a=("F32", a), b=("F32", b), c=("F32", a + b))
    Path("suite.toml").write_text(
        f"[[case]]\nkernel = '{EXAMPLES / 'pto/vector_add.pto'}'\n"
        "args = ['a=t.safetensors:a', 'b=t.safetensors:b']\ngolden.c = 't.safetensors:c'"
    )
    assert cli("suite", ".").code == 0


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("two.safetensors", "holds 2 tensors"),
        ("two.safetensors:c", "no tensor 'c'"),
        ("cut.safetensors", "not a readable safetensors file"),
        ("x.pt", "a PyTorch file"),
        ("x.PT:f32", "a PyTorch file"),
        ("x.pkl", "a pickle"),
        ("x.csv", "numpy.loadtxt"),
        ("model.bin", "such as torch.save writes"),
    ],
)
def test_files_whose_bytes_are_no_array_are_refused(tmp_path, spec, words):
    save_safetensors(tmp_path / "two.safetensors", **dict.fromkeys("ab", ("F32", np.float32([1]))))
    (tmp_path / "cut.safetensors").write_bytes((tmp_path / "two.safetensors").read_bytes()[:-1])
    (tmp_path / "x.pkl").write_bytes(pickle.dumps(np.ones(4)))
    (tmp_path / "x.csv").write_text("1,2,3,4\n")
    for name in ("x.pt", "x.PT", "model.bin"):
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr("data.pkl", "1234")
    with pytest.raises(npusim.InputError, match=words):
        make_value(spec, tmp_path)
    assert make_value("x.csv:u8", tmp_path).tobytes() == b"1,2,3,4\n"


@pytest.mark.parametrize("name", NARROW)
def test_a_saved_narrow_float_keeps_its_type(cli, name):
    dtype, size = NARROW[name], 32768 // np.dtype(NARROW[name]).itemsize
    assert cli(*MATMUL, f"--mem=a=fill:1.5:{size}x{name}", f"--out=a:{name}=a.npy").code == 0
    want = np.full(size, 1.5, dtype)
    np.testing.assert_array_equal(np.load("a.npy").view(dtype), want, strict=True)
    np.testing.assert_array_equal(make_value("a.npy", Path()), want, strict=True)
    out = cli(*MATMUL, f"--mem=a=fill:3:{size}x{name}", "--golden=a=a.npy").out
    assert ["first", "[0]", "3", "1.5", "1.5"] in [line.split() for line in out.splitlines()]


@pytest.mark.parametrize("name", NARROW)
def test_what_numpy_saves_of_a_narrow_float_is_read(tmp_path, name):
    want = np.arange(6).reshape(2, 3).astype(NARROW[name])
    np.save(tmp_path / "x.npy", want)
    np.testing.assert_array_equal(make_value(f"x.npy:{name}", tmp_path), want, strict=True)


@pytest.mark.parametrize(
    ("name", "dtype"), [("i8", np.int8), ("u64", np.uint64), ("f16", np.float16), *NARROW.items()]
)
def test_generators_give_numpys_values_in_little_more_than_their_own_memory(name, dtype):
    shape, draw = (1001, 2003), np.random.default_rng(7)
    is_integer = np.dtype(dtype).kind in "iu"
    wanted = {
        "random:7": draw.integers(0, 16, shape) if is_integer else draw.random(shape, "f") * 2 - 1,
        "arange": np.arange(1001 * 2003).reshape(shape),
        "fill:3": np.full(shape, 3),
    }
    for generator, values in wanted.items():
        tracemalloc.start()
        got = make_value(f"{generator}:1001x2003x{name}", Path())
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        with np.errstate(over="ignore"):
            assert (got.dtype, got.tobytes()) == (dtype, values.astype(dtype).tobytes())
        assert peak < 1.5 * got.nbytes
