"""What the late generation's blocks cost, behind the real front end."""

import pytest

import npusim

HIT, MISS, SWEEP, CUBE = 30, 260, 12, 13
PROGRAM = """
    .generation 0.59
    .text
_start:
    C.BSTART.STD
    hl.liu x, ->a1
    addi zero, 256, ->a2
    addi zero, 128, ->a3
    c.movi 1, ->a4
    slli a4, 32, ->a6
{body}
    C.BSTART.STD
    c.movi 0, ->a0
    addi zero, 94, ->x1
    acrc 1
    C.BSTOP
    .bss
    .balign 256
x:  .zero 65536
"""
M32 = "B.DATR CUBE_M32, Null"


def block(header, dims, *lines):
    bounds = [f"B.DIM zero, {size}, ->lb{index}" for index, size in enumerate(dims)]
    return "\n".join([f"BSTART.{header}", *bounds, *lines, ""])


def fill(columns, size, *more, result="->t"):
    tile = f"B.IOT mask=1111, last, {result}<{size}>"
    return block("TEPL TEXPANDS, FP32", (columns, 32), M32, tile, *more, "B.IOR [zero],[]")


def shared_load(name):
    target = f"B.IOS mask=0001, ->S{name}<32KB>"
    return block("TLSU TLOAD, BF16", (128, 128, 128), target, "B.IOR [a1,a2],[]")


def group_product(rows):
    flags = "B.DATR BF16, byte0, Zero", "B.FPATR 0, 0, 0, 0, 0, 0, 0, 0, 0, 0"
    tiles = "B.IOS S0, mask=1111", "B.IOS S1, mask=1111", "B.IOT mask=1111, last, ->t<16KB>"
    return block("CUBE TMATMUL, BF16", (rows, 128, 128), *flags, *tiles)


def offsets(step):
    """Make 32 byte offsets, as far apart as a register says."""
    count = "B.DATR CUBE_M32, Zero", "B.IOR [zero,a6],[]", "B.IOT mask=1111, last, ->t<128B>"
    scale = M32, "B.IOT t#1, mask=1111, last, ->t<128B>", f"B.IOR [{step}],[]"
    return block("TEPL TCI, U32", (1, 32, 1), *count) + block("TEPL TMULS, U32", (1, 32), *scale)


@pytest.fixture
def timeline(tmp_path):
    def run(body, name, **settings):
        (tmp_path / "late.s").write_text(PROGRAM.format(body=body))
        kernel = npusim.load(tmp_path / "late.s", settings=settings)
        ops = kernel.run(timing=True, trace=True).timeline
        return [op for op in ops if op.name == name and took(op)]  # a wait for a PE takes no time

    return run


def took(op):
    return op.end - op.start


@pytest.mark.parametrize(("rows", "share", "pes"), [(128, 32, 4), (64, 16, 4), (48, 16, 3)])
def test_each_pe_pays_for_its_own_rows_of_a_group_product(timeline, rows, share, pes):
    products = timeline(shared_load(0) + shared_load(1) + group_product(rows), "TMATMUL")
    expected = [1] * (4 - pes) + [share * 128 * 128 // 1024 + CUBE] * pes
    assert sorted(map(took, products)) == expected


def test_a_shared_tile_is_loaded_once_and_every_pe_waits_for_it(timeline):
    body = shared_load(0) + shared_load(1) + group_product(128)
    loads = [op for op in timeline(body, "TLOAD") if took(op) > 1]
    assert len(loads) == 2
    assert {op.start for op in timeline(body, "TMATMUL")} == {max(op.end for op in loads)}


@pytest.mark.parametrize(("kib", "waits"), [(96, False), (64, True)])
def test_a_name_is_reloaded_beside_its_readers_only_if_the_pool_has_room(timeline, kib, waits):
    body = shared_load(0) + shared_load(1) + group_product(128) + shared_load(1)
    pool = {"shared.bytes": kib * 1024}
    reload = max(op.start for op in timeline(body, "TLOAD", **pool))
    assert (reload >= timeline(body, "TMATMUL", **pool)[-1].end) == waits


def test_a_view_costs_only_its_own_cells(timeline):
    tiles = "B.IOT t#1, mask=1111, last, ->u<1KB>", "B.SUBVIEW 0, zero, 16, 4"
    (op,) = timeline(fill(128, "16KB") + block("TEPL TEXP, FP32", (8, 32), M32, *tiles), "TEXP")
    assert took(op) == 8 + SWEEP


def test_parts_do_not_wait_for_each_other_and_a_reader_waits_for_all(timeline):
    first = fill(64, "16KB", "B.ASSEMBLE 1, 0, zero, 0, 7")
    tiles = "B.IOT u#1, t#1, mask=1111, last", "B.ASSEMBLE 0, 1, zero, 64, 7"
    last = block("TEPL TEXP, FP32", (64, 32), M32, *tiles)
    reader = block("TEPL TABS, FP32", (128, 32), M32, "B.IOT t#1, mask=1111, last, ->t<16KB>")
    body = fill(64, "8KB", result="->u") + first + last + reader
    (_, begun), (ended,), (read,) = (timeline(body, name) for name in ("TEXPANDS", "TEXP", "TABS"))
    assert ended.start < begun.end
    assert read.start == max(begun.end, ended.end)


@pytest.mark.parametrize(("mask", "cycles"), [("zero", 1 + HIT), ("a4", 1 + MISS + HIT)])
def test_a_masked_gather_fetches_only_its_active_lanes(timeline, mask, cycles):
    controls = "B.DATR CUBE_M32, Zero, byte0, EQ, RNONE, nosat, 0, 1"
    operands = "B.IOT t#1, mask=1111, last, ->t<128B>", f"B.IOR [a1,{mask}],[], ExecMaskPresent"
    body = offsets("a3") + block("TLSU MGATHER, U32", (1, 32, 1), controls, *operands)
    (op,) = timeline(body, "MGATHER")
    assert took(op) == cycles


def test_the_lanes_of_an_atomic_gather_take_turns(timeline):
    operands = "B.IOT t#1, t#1, mask=1111, last, ->t<128B>", "B.IOR [a1],[]"
    body = offsets("zero") + block("TLSU MGATHER.ADD, U32", (1, 32, 1), M32, *operands)
    (op,) = timeline(body, "MGATHER.ADD")
    assert took(op) == 32 // 2 + MISS + HIT


def test_a_widening_op_is_priced_by_its_result(timeline):
    operands = "B.IOT t#1, mask=1111, last, ->t<256B>", "B.IOR [a5],[]"
    body = (
        "addi zero, 32, ->a5\n" + offsets("a3") + block("TEPL TLEA, U32", (1, 32), M32, *operands)
    )
    (op,) = timeline(body, "TLEA")
    assert took(op) == 2 + SWEEP
