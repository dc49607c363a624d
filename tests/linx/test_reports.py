"""Findings name memory by symbol and offset, and saved results compare by opcode and type."""

import json
from pathlib import Path

import numpy as np
import pytest

import npusim
from tests.linx.programs import EXIT, build, error_of, four_pes

DATA = ".data | before: .zero 24 | counts: .zero 40"
OWN_NUMBER = "C.BSTART.STD | ssrget 2050, ->a2 | hl.liu counts, ->a1"


def test_a_race():
    kernel = four_pes(f"{OWN_NUMBER} | swi a2, [a1, 8] | {EXIT} {DATA}")
    assert "at counts+0x8 to counts+0xb:" in error_of(kernel, sanitize=True).message


def test_a_race_on_a_stack():
    kernel = four_pes(f"C.BSTART.STD | sdi sp, [a0, -32] | {EXIT}")
    finding = error_of(kernel, 1 << 30, entry=0x11000, stack_top=1 << 30, sanitize=True)
    assert "at pe0.stack_top-0x20 to pe0.stack_top-0x19:" in finding.message


def test_a_fault_past_the_last_variable():
    kernel = build(f"{OWN_NUMBER} | hl.lwi [a1, 4096], ->a0 | {EXIT} {DATA}")
    message = error_of(kernel).message
    assert "counts+0x1000" in message
    assert "holds 40 bytes" in message


def test_a_wild_address_is_blamed_on_no_variable():
    kernel = build(f"C.BSTART.STD | hl.liu 0x900000, ->t | lwi [t#1, 0], ->a0 | {EXIT} {DATA}")
    assert "0x900000 (4 bytes) is outside all mapped memory" in error_of(kernel).message


def test_a_spin():
    loop = "spin: C.BSTART.STD COND, spin | lwi [a1, 4], ->t | c.setc.eq t#1, zero"
    assert "at counts+0x4" in error_of(build(f"{OWN_NUMBER} | {loop} | {EXIT} {DATA}")).message


@pytest.mark.parametrize("place", ["counts", "0x11118"])
def test_a_mismatch(cli, place):
    Path("k.s").write_text(f"{EXIT} {DATA}".replace(" | ", "\n"))
    np.save("want.npy", np.array([0, 0, 0, 7, 7], np.int32))
    code, out, _ = cli("run", "k.s", "--golden", f"{place}=want.npy")
    assert (code, "the first at counts+0xc" in out) == (1, True)


def test_a_diff():
    """PE 0 writes first in program order, and last in time."""
    delay = """
        C.BSTART.STD COND, go | c.setc.ne a2, zero | c.movi 15, ->a3
        wait: C.BSTART.STD COND, wait | subi a3, 1, ->a3 | c.setc.ne a3, zero"""
    kernel = four_pes(
        f"{OWN_NUMBER} | {delay} | go: C.BSTART.STD | swi a2, [a1, 12] | {EXIT} {DATA}"
    )
    assert "disagree on counts+0xc;" in npusim.diff(kernel, check=False).findings[0].message


def _product(dtype, size):
    load = f"""BSTART.TLSU TLOAD, {dtype} | C.B.DIMI 32, ->lb0 | C.B.DIMI 32, ->lb1
        C.B.DIMI 32, ->lb2 | B.IOT mask=1111, last, ->t<{size}KB> | B.IOR [a0, zero], []"""
    return f"""C.BSTART.STD | subi sp, 256, ->a0 | {load} | {load} | .rept 8
        BSTART.CUBE TMATMUL, {dtype} | C.B.DIMI 32, ->lb0 | C.B.DIMI 32, ->lb1 | C.B.DIMI 32, ->lb2
        B.IOT t#1, t#2, mask=1111, last, ->u<4KB> | .endr | C.BSTART.STD | c.movi 0, ->a0 | {EXIT}"""


@pytest.fixture
def saved(cli):
    for name, text in (("old", _product("FP16", 2)), ("new", _product("FP32", 4))):
        Path(f"{name}.s").write_text(text.replace(" | ", "\n"))
        assert cli("run", f"{name}.s", "--timing", "--json", f"{name}.json").code == 0


def _compared(cli):
    assert cli("diff", "old.json", "new.json", "--json", "diff.json").code == 1
    (finding,) = json.loads(Path("diff.json").read_text())["findings"]
    return finding["message"], [row for row in finding["tables"][1]["rows"] if row[0] == "TMATMUL"]


def test_two_elfs_compare_by_opcode_and_type(cli, saved):
    message, (half, single) = _compared(cli)
    assert "FP32 instead of FP16 in TLOAD, TMATMUL" in message
    assert (half[1:4], single[1:4]) == (["FP16", 8, 0], ["FP32", 0, 8])
    sites = json.loads(Path("new.json").read_text())["profile"]["sites"]
    assert single[5] == round(sum(site["cycles"] for site in sites if site["name"] == "TMATMUL"))
    assert single[5] > half[4] > 0


def test_a_result_without_types_compares_by_opcode(cli, saved):
    document = json.loads(Path("old.json").read_text())
    for site in document["profile"]["sites"]:
        del site["dtype"]
    Path("old.json").write_text(json.dumps(document))
    message, (row,) = _compared(cli)
    assert (row[:4], "instead" in message) == (["TMATMUL", "", 8, 8], False)
