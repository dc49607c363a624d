"""The timing model behind the real front end."""

import pytest

import npusim
from npusim.isa.linx.assembler import assemble
from tests.support import EXAMPLES

LOAD = """
    BSTART.TLSU TLOAD, FP32
    B.DIM       zero, 64, ->lb0
    C.B.DIMI    32, ->lb1
    B.DIM       zero, 64, ->lb2
    B.IOT       mask=1111, last, ->t<8KB>
    B.IOR       [a1,a2],[]
"""
PROGRAM = """
    .generation 2026-08
    .text
_start:
    C.BSTART.STD
    hl.liu      x, ->a1
    addi        zero, 64, ->a2
{body}
    C.BSTART.STD
    c.movi      0, ->a0
    addi        zero, 94, ->x1
    acrc        1
    C.BSTOP
    .bss
    .balign 256
x:  .zero 8192
"""


def late_scalar(body, tmp_path):
    """Time a scalar block on the late machine."""
    source = PROGRAM.replace("2026-08", "0.59").format(body="C.BSTART.STD\n" + body)
    (tmp_path / "scalar.s").write_text(source)
    result = npusim.load(tmp_path / "scalar.s", "linx-0.59").run(timing=True, trace=True)
    return result.cycles


@pytest.mark.parametrize(
    ("link", "latency"),
    [("addi t#1, 1, ->t", 6), ("mul t#1, t#1, ->t", 9), ("div t#1, t#1, ->t", 24)],
)
def test_a_dependent_scalar_instruction_adds_its_latency(link, latency, tmp_path):
    short, long = (late_scalar("c.movi 1, ->t\n" + f"{link}\n" * n, tmp_path) for n in (4, 14))
    assert long - short == 10 * latency


def test_independent_scalar_instructions_go_at_the_decoders_pace(tmp_path):
    short, long = (late_scalar("addi zero, 1, ->t\n" * n, tmp_path) for n in (16, 96))
    assert long - short == 80 / 4


def timed(path, target=None, **settings):
    kernel = npusim.load(path, target)
    kernel.machine = kernel.machine.changed(settings)
    return kernel.run(timing=True, check=False)


def loads(folder, count):
    path = folder / f"loads{count}.elf"
    path.write_bytes(assemble(PROGRAM.format(body=LOAD * count)))
    return path


def test_each_further_load_costs_a_cycle_for_each_row(tmp_path):
    assert timed(loads(tmp_path, 5)).cycles - timed(loads(tmp_path, 2)).cycles == 3 * 32


@pytest.mark.parametrize(("tiles", "status"), [(16, "deadlock"), (17, "ok")])
def test_a_tile_is_freed_once_it_falls_off_its_hand(tmp_path, tiles, status):
    assert timed(loads(tmp_path, 40), **{"tiles.bytes": tiles * 8192}).status == status


@pytest.mark.parametrize(
    ("name", "target", "status"),
    [
        ("static", "linx-2026-08", "ok"),
        ("dynamic", "linx-2026-08", "deadlock"),
        ("static", "linx-2026-08-4pe", "deadlock"),
    ],
)
def test_the_rmsnorm_pair(name, target, status):
    path = EXAMPLES / "linx" / f"rmsnorm_{name}.elf"
    assert timed(path, target).status == status
    assert timed(path, target, **{"tmov.inherit": "always"}).status == "ok"


def test_the_report_shows_each_line_of_the_culprits_once():
    (finding,) = timed(EXAMPLES / "linx" / "rmsnorm_dynamic.elf").errors
    rows = next(table for table in finding.tables if table.title == "Code").rows
    addresses = [int(row[0], 16) for row in rows]
    assert addresses == sorted(set(addresses))
    assert [row[1] for row in rows if row[2]] == ["BSTART.TEPL TROWSUM, FP32", "BSTART.TLSU TMOV"]
