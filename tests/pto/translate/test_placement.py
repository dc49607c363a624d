from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import npusim
from npusim.isa.pto.translate.placement import place, reserved_bases
from tests.pto.scalar.kernels import source
from tests.support import Builder, both_modes, load_text

KIB = 1024
UB = 256 * KIB


def tile(kib):
    return f"!pto.tile_buf<vec, {kib}x256xf32>"


def alloc(kib, *names):
    return "\n".join(f"%{name} = pto.alloc_tile : {tile(kib)}" for name in names) + "\n"


def addresses(body, helpers="", target="a5"):
    kernel = load_text(source(body, helpers, target))
    module = kernel.program.module
    placed = place(module, module.named("kernel")[0], kernel.machine)
    return {op.results[0].name[1:]: address for op, address in placed.items()}


def test_tiles_stay_apart_while_there_is_room():
    placed = addresses(alloc(8, "a", "b") + "pto.use %a  pto.use %b")
    assert placed == {"a": 0, "b": 8 * KIB}


def test_a_dead_tile_gives_up_its_bytes():
    assert addresses(alloc(200, "a", "b") + "pto.use %a  pto.use %b") == {"a": 0, "b": 0}


def test_tiles_made_in_a_loop_share_within_an_iteration():
    body = f"scf.for %i = %c0 to %c2 step %c1 {{ {alloc(200, 'a', 'b')} pto.use %a pto.use %b }}"
    assert addresses(body) == {"a": 0, "b": 0}


BIG = tile(200)
KEEPS_A_LIVE = {
    "later use": "pto.use %a  pto.use %b  pto.use %a",
    "loop": "scf.for %i = %c0 to %c2 step %c1 { pto.use %a  pto.use %b }",
    "view": f"%v = pto.treshape %a : {BIG} -> {BIG}  pto.use %a  pto.use %b  pto.use %v",
    "pointer": f"%p = pto.tile_buf_addr %a : {BIG} -> !pto.ptr<f32, ub>"
    " pto.use %p  pto.use %b  pto.use %p",
    "address": f"%p = pto.tile_buf_addr %a : {BIG} -> i64  pto.use %b",
    "yield": f"%r = scf.execute_region -> {BIG} {{ scf.yield %a }}  pto.use %b  pto.use %r",
    "carried": f"%r = scf.for %i = %c0 to %c2 step %c1 iter_args(%t = %a) -> {BIG}"
    " { scf.yield %t }  pto.use %b  pto.use %r",
    "other core": "pto.section.cube { pto.use %a }  pto.section.vector { pto.use %b }",
}


@pytest.mark.parametrize("uses", KEEPS_A_LIVE.values(), ids=KEEPS_A_LIVE)
def test_a_kernel_that_cannot_fit_names_the_live_tiles(uses):
    with pytest.raises(npusim.KernelError) as caught:
        addresses(alloc(200, "a", "b") + alloc(1, "c") + uses + " pto.use %c")
    (finding,) = caught.value.findings
    assert finding.tables[0].rows[:2] == (("%a", 200 * KIB, 3), ("%b", 200 * KIB, 4))


def test_a_callee_keeps_clear_of_its_callers_tiles():
    helper = f"func.func private @g() {{ {alloc(100, 'inner')} pto.use %inner return }}"
    body = alloc(100, "a", "b") + "pto.use %b  pto.use %a  call @g() : () -> ()  pto.use %a"
    placed = addresses(body, helper)
    assert abs(placed["a"] - placed["inner"]) >= 100 * KIB


@pytest.mark.parametrize(("target", "kib", "fits"), [("a5", 128, True), ("a3", 96, False)])
def test_a5_needs_no_room_for_scratch_that_it_does_not_use(target, kib, fits):
    body = alloc(kib, "a", "tmp") + alloc(1, "r") + "pto.trowargmax ins(%a, %tmp) outs(%r)"
    if fits:
        assert addresses(body, target=target)["r"] >= kib * KIB
    else:
        with pytest.raises(npusim.KernelError):
            addresses(body, target=target)


def test_mx_scales_take_no_room_in_fb():
    scales = "!pto.tile_buf<scaling, 256x16x!pto.f8E8M0, slayout=row_major, fractal=32>"
    body = f"""%a = pto.alloc_tile : {scales}  %b = pto.alloc_tile : {scales}
    %q = pto.alloc_tile : !pto.tile_buf<scaling, 1x32xi64>  pto.use %a, %b, %q"""
    assert addresses(body) == {"q": 0, "a": 256, "b": 256 + 4 * KIB}


def test_given_addresses_and_fifos_are_kept_clear():
    body = f"""%given = pto.alloc_tile addr = %c0 : {tile(4)}
    %fifo = pto.reserve_buffer {{name = "q", size = 2048, location = #pto.address_space<vec>,
      auto = true}} -> i32
    {alloc(1, "a")}"""
    assert addresses(body) == {"a": 6 * KIB}
    (function,) = load_text(source(body)).program.module.functions
    assert list(reserved_bases(function).values()) == [4 * KIB]


@given(st.lists(st.tuples(st.integers(1, 40), st.integers(0, 30), st.integers(0, 3)), max_size=24))
def test_tiles_that_are_live_together_never_overlap(tiles):
    body = "".join(alloc(kib, f"t{n}") for n, (kib, _, _) in enumerate(tiles))
    for moment in range(34):
        used = [
            n for n, (_, first, length) in enumerate(tiles) if moment in (first, first + length)
        ]
        body += f"pto.use {', '.join(f'%t{n}' for n in used)}\n"
    live = [
        [n for n, (_, first, length) in enumerate(tiles) if first <= moment <= first + length]
        for moment in range(34)
    ]
    try:
        placed = addresses(body)
    except npusim.KernelError:
        assert max(sum(tiles[n][0] for n in group) for group in live) * KIB > 0.8 * UB
        return
    spans = [(placed[f"t{n}"], placed[f"t{n}"] + kib * KIB) for n, (kib, _, _) in enumerate(tiles)]
    assert all(end <= UB for _, end in spans)
    for a, b in (pair for group in live for pair in combinations(group, 2)):
        assert spans[a][1] <= spans[b][0] or spans[b][1] <= spans[a][0]


@both_modes
def test_the_slots_of_a_multi_tile_hold_different_data(mode):
    kernel, slot = Builder(), "!pto.tile_buf<vec, 8x8xf32>"
    slots = f"!pto.multi_tile_buf<{slot}, count=2>"
    inputs = np.arange(128, dtype=np.float32).reshape(2, 8, 8)
    kernel.line(f"%slots = pto.alloc_multi_tile : {slots}")
    for index, name in enumerate("ab"):
        kernel.types[name] = slot
        kernel.line(
            f"%{name} = pto.multi_tile_get %slots[{kernel.const(index)}] : {slots} -> {slot}"
        )
        kernel.view(f"{name}_in", inputs[index])
        kernel.op("tload", [f"{name}_in"], [name])
    outputs = [kernel.store(name, (8, 8), np.float32) for name in "ab"]
    kernel.run(**mode)
    np.testing.assert_array_equal(outputs, inputs)
