"""A very long function is compiled in parts, and its steps are deferred. Here the limits are low."""

import numpy as np
import pytest

import npusim
from npusim.isa.pto.translate import emit, function
from tests.support import Builder, line_of


@pytest.fixture(autouse=True)
def low_limits(monkeypatch):
    monkeypatch.setattr(function, "PART_LINES", 7)
    monkeypatch.setattr(emit, "STEPS_KEPT", 5)


def unrolled(trips, rows=40):
    """Adds each row of `x` to a total, doubling it in every third trip."""
    k, data = Builder("a3"), np.arange(rows * 8, dtype=np.float32).reshape(rows, 8)
    k.view("x", data)
    k.types["row"] = "!pto.partition_tensor_view<1x8xf32>"
    k.load("total", np.zeros((1, 8), np.float32))
    k.tile("t", (1, 8), np.float32)
    zero, one, three, eight = map(k.const, (0, 1, 3, 8))
    k.line(f"%i0 = arith.addi {zero}, {zero} : index")
    for n in range(trips):
        k.types[f"p{n}"] = k.types["row"]
        box = f"offsets = [%i{n}, {zero}], sizes = [{one}, {eight}]"
        k.line(f"%p{n} = pto.partition_view %x_all, {box} : !pto.tensor_view<?x?xf32> -> {{row}}")
        k.op("tload", [f"p{n}"], ["t"])
        k.line(f"%r{n} = arith.remsi %i{n}, {three} : index")
        k.line(f"%odd{n} = arith.cmpi ne, %r{n}, {zero} : index")
        k.line(f"scf.if %odd{n} {{ }} else {{")
        k.op("tadd", ["t", "t"], ["t"])
        k.line("}")
        k.op("tadd", ["total", "t"], ["total"])
        k.line(f"%i{n + 1} = arith.addi %i{n}, {one} : index")
    return k, data, k.store("total", (1, 8), np.float32)


def test_values_pass_from_part_to_part():
    k, data, total = unrolled(40)
    k.run()
    assert np.array_equal(total[0], data.sum(0) + data[::3].sum(0))


def test_blocks_share_the_sites_of_deferred_steps(monkeypatch):
    parted = unrolled(12)[0].run(timing=True, explain=True, blocks=3)
    monkeypatch.undo()
    whole = unrolled(12)[0].run(timing=True, explain=True, blocks=3)
    assert parted.cycles == whole.cycles
    assert [use.ops for use in parted.profile.sites] == [use.ops for use in whole.profile.sites]


def test_a_fault_in_a_late_part_names_its_line():
    k, *_ = unrolled(31, rows=30)
    with pytest.raises(npusim.KernelError) as caught:
        k.run()
    assert caught.value.findings[0].locations[0].line == line_of(k.text, "ins(%p30")
