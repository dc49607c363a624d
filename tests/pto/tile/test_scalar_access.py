"""Single elements, printing and traps."""

import numpy as np
import pytest

import npusim
from tests.support import Builder, both_modes, line_of


def moving_one_element(source):
    kernel = Builder()
    kernel.load("tile", np.arange(16, dtype=np.float32).reshape(2, 8))
    kernel.line(f"%v = pto.tgetval ins(%tile, {kernel.const(source)} : {{tile}}, index) outs : f32")
    kernel.line(f"pto.tsetval ins({kernel.const(1)}, %v : index, f32) outs(%tile : {{tile}})")
    return kernel, kernel.store("tile", (2, 8), np.float32)


@both_modes
def test_an_element_goes_through_the_scalar_unit(mode):
    kernel, result = moving_one_element(11)
    kernel.run(**mode)
    assert result.ravel().tolist() == [0, 11, *range(2, 16)]


def test_a_cycles_only_run_needs_no_element():
    kernel, _ = moving_one_element(11)
    assert kernel.run(timing=True, values=False).cycles == kernel.run(timing=True).cycles


def test_an_offset_past_the_tile_is_a_fault():
    with pytest.raises(npusim.KernelError, match="offset 16 is outside the 16 elements of %tile"):
        moving_one_element(16)[0].run()


def test_the_scalar_unit_cannot_reach_l1():
    kernel = Builder()
    kernel.tile("tile", (16, 16), np.float32, space="mat")
    kernel.line(f"%v = pto.tgetval ins(%tile, {kernel.const(0)} : {{tile}}, index) outs : f32")
    with pytest.raises(npusim.KernelError, match="%tile is in L1"):
        kernel.run()


@both_modes
def test_printing(mode):
    kernel = Builder()
    kernel.load("tile", np.array([[1.5, -2]], np.float32), (1, 8), extra="valid=1x2")
    kernel.line("pto.tprint ins(%tile : {tile}) {printFormat = 1 : i32}")
    kernel.line(f'pto.print ins("%+07.2f%%\\0A", {kernel.const(2.5, "f32")} : f32)')
    kernel.line(f'pto.print ins("%x", {kernel.const(-1, "i16")} : i16)')
    lines = kernel.run(**mode).output.splitlines()
    assert lines == [
        f"%tile: 1 x 2 f32 on block 0 vector 0 at line {line_of(kernel.text, 'tprint')}",
        "    1.50    -2.00",
        "+002.50%",
        "ffff",
    ]


@both_modes
def test_a_printed_tile_says_which_iteration_it_is_from(mode):
    kernel = Builder()
    kernel.load("tile", np.zeros((1, 8), np.float32))
    kernel.line(f"scf.for %i = {kernel.const(4)} to {kernel.const(8)} step {kernel.const(2)} {{")
    kernel.line("pto.tprint ins(%tile : {tile})")
    kernel.line("}")
    labels = kernel.run(**mode).output.splitlines()[::2]
    loop = f"of the loop at line {line_of(kernel.text, 'scf.for')}"
    assert [each.partition(" in ")[2] for each in labels] == [
        f"iteration {n} {loop}" for n in (0, 1)
    ]


@pytest.mark.parametrize("template", ["%s", "%999999999d", "%n"])
def test_a_format_prints_only_numbers_of_bounded_width(template):
    kernel = Builder()
    kernel.line(f'pto.print ins("{template}", {kernel.const(1, "i32")} : i32)')
    with pytest.raises(npusim.UnsupportedError, match="only numbers"):
        kernel.run()


def test_a_trap_is_a_fault():
    kernel = Builder()
    kernel.line("pto.trap")
    assert kernel.run(check=False).status == "fault"
