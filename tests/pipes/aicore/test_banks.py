"""UB's banks, against the vendor's measurements and through real kernels."""

import pytest

from bench.writer import NZ, Function, module, tile_type
from tests.support import load_text

REPEATS = 64


def duration(target, kernel, name):
    result = load_text(module(target, kernel)).run(values=False, trace=True)
    (span,) = (span for span in result.timeline if span.name == name)
    return span.end - span.start


def tile_at(k, address, shape=(1, 64 * REPEATS), element="f32", layout=""):
    type = tile_type("vec", shape, element, layout)
    return k.value(f"pto.alloc_tile addr = {k.constant(address, 'i64').name} : {type}", type)


def pointer(k, address):
    type = "!pto.ptr<f32, ub>"
    return k.value(f"pto.castptr {k.constant(address, 'i64').name} : i64 -> {type}", type)


@pytest.mark.parametrize(
    ("addresses", "measured"),
    [  # asc-devkit's bank_conflict_ub, as cycles an add at 1,850 MHz
        ((0, 0x10100, 0x20000), 88),
        ((0, 0x4000, 0x10000), 154),
        ((0, 0x10000, 0x14100), 154),
        ((0, 0x10100, 0x4000), 88),
        ((0, 0x10100, 0x4020), 139),
        ((0, 0x10100, 0x10100), 88),
    ],
)
def test_an_add_costs_what_its_addresses_cost_on_an_a2(addresses, measured):
    k = Function("add", "vector")
    *sources, result = (tile_at(k, address) for address in addresses)
    k.op("tadd", sources, result)
    assert duration("a2", k, "pto.tadd") == pytest.approx(measured, rel=0.02)


def test_rows_of_different_pitches_clash_only_where_they_meet():
    k, valid = Function("add", "vector"), "valid=64x64"
    left, result = (tile_at(k, address, (64, 64)) for address in (0, 0x20000))
    k.op("tadd", [left, tile_at(k, 0x10000, (64, 128), layout=valid)], result)
    assert duration("a2", k, "pto.tadd") == 24 + 1.5 * REPEATS


@pytest.mark.parametrize(("stride", "turns"), [(1, 1), (145, 1), (4, 2), (8, 4), (144, 8)])
def test_blocks_that_are_written_to_one_group_take_turns(stride, turns):
    k = Function("scatter", "vector")
    numbers = [k.constant(number, "i64") for number in (4, stride, 1, 1, 8)]
    names, types = map(", ".join, zip(pointer(k, 0), pointer(k, 0x20000), *numbers, strict=True))
    k.line(f"pto.ub.vabs {names} : {types}")
    assert duration("a2", k, "pto.ub.vabs") == 24 + 4 * turns


def test_a_spare_row_speeds_up_the_move_to_nz_on_an_a5():
    def move(layout):
        k = Function("convert", "vector")
        plain = tile_at(k, 0, (144, 128), "f16")
        k.op("tmov", [plain], tile_at(k, 0x10000, (144, 128), "f16", layout))
        return duration("a5", k, "pto.tmov")

    # asc-devkit's bank_conflict_nd2nz measures 5.0 times, with other pipes at work in UB.
    assert 5 < move(NZ) / move(f"{NZ}, compact=2") < 7


@pytest.mark.parametrize(("stride", "turns"), [(1, 1), (2, 1), (4, 2), (8, 4), (16, 8), (17, 1)])
def test_a_strided_load_on_an_a5_takes_two_blocks_a_cycle_from_a_group(stride, turns):
    def loads(count):
        k = Function("load", "vector")
        source, by, zero = pointer(k, 0), k.constant(stride, "i16"), k.constant(0, "i16")
        k.line("pto.vecscope {")
        mask = k.value('pto.pset_b32 "PAT_ALL" : !pto.mask<b32>', "!pto.mask<b32>")
        names, types = map(", ".join, zip(source, by, zero, mask, strict=True))
        with k.loop(count):
            k.value(f"pto.vsldb {names} : {types} -> !pto.vreg<64xf32>", "")
        k.line("}")
        return duration("a5", k, "pto.vecscope")

    assert loads(40) - loads(20) == 20 * turns
