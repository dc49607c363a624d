import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

import npusim
from npusim.isa.linx.assembler import assemble
from tests.linx.programs import EXAMPLES


def initial(path, name, shape):
    """An example's own FP16 data."""
    with path.open("rb") as file:
        elf = ELFFile(file)
        (symbol,) = elf.get_section_by_name(".symtab").get_symbol_by_name(name)
        data = elf.get_section_by_name(".data")
        offset = symbol["st_value"] - data["sh_addr"]
        assert symbol["st_size"] == 2 * np.prod(shape)
        return (
            np.frombuffer(data.data(), np.float16, np.prod(shape), offset)
            .reshape(shape)
            .astype(float)
        )


@pytest.mark.parametrize("source", sorted(EXAMPLES.glob("*.s")), ids=lambda path: path.stem)
def test_each_elf_is_what_its_source_assembles_to(source):
    assert source.with_suffix(".elf").read_bytes() == assemble(source.read_text())


@pytest.mark.parametrize("timing", [False, True])
def test_matmul(timing):
    path, c = EXAMPLES / "matmul.elf", np.zeros((128, 128), np.float32)
    assert npusim.load(path).run(memory={"c": c}, timing=timing).exit_code == 0
    np.testing.assert_array_equal(c, initial(path, "a", c.shape) @ initial(path, "b", c.shape))


@pytest.mark.parametrize("timing", [False, True])
def test_matmul_on_four_pes(timing):
    path, c = EXAMPLES / "matmul_4pe.elf", np.zeros((128, 128), np.float32)
    result = npusim.load(path).run(memory={"c": c}, timing=timing, sanitize=timing)
    assert (result.exit_code, result.findings) == (0, [])
    a, b = (initial(path, name, (128, 192)) for name in "ab")
    np.testing.assert_array_equal(c, a @ b.T)


@pytest.mark.parametrize(
    ("name", "timing"), [("dynamic", False), ("static", False), ("static", True)]
)
def test_rmsnorm(name, timing):
    path, y = EXAMPLES / f"rmsnorm_{name}.elf", np.zeros((8, 512), np.float16)
    assert npusim.load(path).run(memory={"y": y}, timing=timing).exit_code == 0
    x = initial(path, "x", y.shape)
    np.testing.assert_allclose(y, x / np.sqrt(np.mean(x * x, 1, keepdims=True) + 1e-6), rtol=1e-3)


def test_the_dynamic_rmsnorm_deadlocks_on_the_move_that_check_finds():
    kernel = npusim.load(EXAMPLES / "rmsnorm_dynamic.elf")
    (move,) = kernel.check()
    result = kernel.run(timing=True, check=False)
    assert result.status == "deadlock"
    assert result.findings[0].locations[0].pc == move.locations[0].pc


def test_check_finds_the_spill_in_the_static_rmsnorm():
    move, spill = npusim.load(EXAMPLES / "rmsnorm_static.elf").check()
    assert (move.kind, spill.kind) == ("bare-tmov", "tile-spill")
    assert [where.label for where in spill.locations] == ["spill", "reload"]
