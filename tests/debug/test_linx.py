import re

import numpy as np
import pytest

import npusim
from tests.debug.kernels import answers
from tests.support import EXAMPLES, both_modes

LINX = EXAMPLES / "linx"
modes = pytest.mark.parametrize("mode", [[], ["--timing"]], ids=["functional", "timing"])


def addresses(cli, name, mnemonic):
    """Where the disassembler lists an instruction."""
    listing = cli("disasm", LINX / name).out
    return [int(pc, 16) for pc in re.findall(rf"^ +(\w+):.* {mnemonic}", listing, re.MULTILINE)]


def debug(cli, name, script, *words, code=0):
    done = cli(
        "debug", LINX / name, *words, "--batch", *(f"--command={c}" for c in script.split(";"))
    )
    assert (done.code, done.err) == (code, ""), done.out
    return answers(done.out)[1:]


@both_modes
def test_steps_give_tiles_and_registers_at_a_pc(cli, mode):
    a, b = np.random.default_rng(0).integers(-4, 4, (2, 128, 128)).astype(np.float16)
    (pc,) = addresses(cli, "matmul.elf", "TMATMUL, ")
    corners = []
    for stop in npusim.load(LINX / "matmul.elf").steps(at=[pc], memory={"a": a, "b": b}, **mode):
        row, column = int(stop["a3"]), int(stop["a4"])
        want = a[row : row + 64, :64].astype(np.float32) @ b[:64, column : column + 64]
        np.testing.assert_array_equal(stop["acc"], want)
        corners.append((stop.iteration, row, column))
    assert corners == [(0, 0, 0), (1, 0, 64), (2, 64, 0), (3, 64, 64)]


@modes
def test_a_write_to_a_symbol_is_watched_followed_and_undone(cli, mode):
    element = "c:128x128xf32[70,3]"
    ones = "--mem", "a=ones:128x128xf16", "--mem", "b=ones:128x128xf16"
    script = f"b matmul; c; bt; watch {element}; c; why {element}; back; p {element}; fin; fin"
    said = debug(cli, "matmul.elf", script, *ones, *mode)
    assert re.findall(r"#\d \w+ <(\w+)", said[2]) == ["matmul", "_start"]
    assert "TSTORE" in said[4]
    assert said[4].endswith(f"{element} = 128")
    assert "depends on a[70,0:128], b[0:128,3]" in said[5]
    assert said[7] == f"{element} = 0"
    assert "<_end>" in said[9]


def test_the_rob_holds_the_loads_that_a_product_waits_for(cli):
    (pc,) = addresses(cli, "matmul.elf", "TMATMUL, ")
    said = debug(cli, "matmul.elf", f"b *{pc + 4:#x}; c; n; info rob", "--timing")
    assert said[0] == f"Breakpoint 1 at {pc:#x}"  # from the middle of its header
    rows = [row.split()[2:] for row in said[3].splitlines()[3:]]
    assert [row[0] for row in rows] == ["TLOAD", "TLOAD", "TMATMUL"]
    assert int(rows[2][3]) >= int(rows[1][4])


@modes
def test_simt_code_is_stepped_and_watched(cli, mode):
    (pc,) = addresses(cli, "softmax_simt.elf", "v.fexp")
    script = f"b {pc:#x}; c; save vt#1 in.npy; n; save vt#1 out.npy; fin; rn; s"
    said = debug(cli, "softmax_simt.elf", script, *mode)
    np.testing.assert_allclose(np.load("out.npy"), np.exp(np.load("in.npy")), 1e-5, 1e-30)
    assert ["TSTORE" in said[5], "VPAR" in said[6], "<softmax_row>" in said[7]] == [True] * 3
    assert cli("run", LINX / "softmax_simt.elf", *mode, f"--watch=@{pc:#x},save=w.npy").code == 0
    np.testing.assert_array_equal(np.load("w.npy"), np.load("out.npy"))


@modes
def test_each_pe_has_its_own_registers(cli, mode):
    script = "b after _start if core == 'pe3'; c; p sp; core pe0; p sp"
    said = debug(cli, "matmul_4pe.elf", script, *mode)
    assert said[3].startswith("pe0")
    assert said[2] != said[4]


def test_a_wrong_address_or_symbol_gets_the_nearest(cli):
    (pc,) = addresses(cli, "matmul.elf", "TMATMUL, ")
    said = debug(cli, "matmul.elf", f"b {pc + 1:#x}; b matmull; p a00", code=2)
    assert re.findall(r"0x\w+(?= <)", said[0]) == [hex(pc), hex(pc + 4)]
    assert "did you mean 'matmul'" in said[1]
    assert "did you mean 'a0'" in said[2]


def test_a_hang_opens_with_its_rob(cli):
    (said,) = debug(cli, "rmsnorm_dynamic.elf", "rob", "--timing", "--at-finding", code=3)
    rows = [row.split() for row in said.splitlines()[3:]]
    assert (rows[0][2], rows[0][-2:], rows[-1][-3:]) == ("TMOV", ["never"] * 2, ["never"] * 3)


def test_ops_are_places_in_any_case(cli):
    (pc,) = addresses(cli, "matmul.elf", r"TMATMUL\.ACC")
    said = debug(cli, "matmul.elf", "b TMATMUL.ACC; c; b TMATMULL; b if a33 > 1", code=2)
    assert f"before {pc:#x}" in said[1]
    assert "did you mean 'tmatmul'?" in said[2]
    assert "no value named 'a33'" in said[3]
    for file, name, listed in (("matmul", "tload", "TLOAD"), ("softmax_simt", "v.fdiv", "v.fdiv")):
        stops = npusim.load(LINX / f"{file}.elf").steps(at=name)
        assert {stop.location.pc for stop in stops} == set(addresses(cli, f"{file}.elf", listed))


def test_symbols_are_no_registers_and_take_a_type(cli):
    script = "b matmul; c; info registers; info symbols; info r $sp a0; x/2f16 $a1; p a:f16[1:3]"
    said = debug(cli, "matmul.elf", f"{script}; p c[3]", "--mem", "a=arange:16xf16")
    registers, symbols, chosen = ([r.split()[0] for r in s.splitlines()[2:]] for s in said[2:5])
    assert (registers[:2], symbols, chosen) == (["zero", "sp"], ["a", "b", "c"], ["sp", "a0"])
    assert not set(registers) & set(symbols)
    assert said[5].endswith("<a+0x0>: 0 1")
    assert said[6] == "a:f16[1:3] = 2xf16 [1 2]"
    assert said[7].startswith("c[3] = 0\na symbol is read as bytes")


def test_a_watch_of_a_symbol_sees_its_writes(cli):
    out = cli("run", LINX / "matmul.elf", "--watch", "c[70]", "--strict")
    assert (out.code, out.out.count("c[70] = ")) == (0, 1)


@pytest.mark.parametrize("name", ["u16", "u32"])
def test_a_filled_symbol_has_its_arrays_type(cli, name):
    (said,) = debug(cli, "matmul.elf", "p a[:3]", "--mem", f"a=arange:8x{name}")
    assert said == f"a[:3] = 3x{name} [0 1 2]"
