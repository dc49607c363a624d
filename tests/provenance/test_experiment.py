"""Provenance by experiment: a named input can change the element, and no other can."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npusim
from tests.pto.simt import kernels as simt
from tests.pto.vector.kernels import text_of
from tests.support import EXAMPLES, Builder, load_text

TRIED = 5
"""How many named elements of each input are changed, one at a time."""
seeds = st.integers(0, 1 << 16)


def programs(table):
    """Each stage takes the newest value and any earlier one."""
    return st.lists(
        st.tuples(st.sampled_from(sorted(table)), st.integers(0, 9)), min_size=1, max_size=5
    )


def check(kernel, arrays, inputs, out, seed, **options):
    rng = np.random.default_rng(seed)
    index = tuple(rng.integers(arrays[out].shape))

    def element(**changed):
        given = {name: array.copy() for name, array in (arrays | changed).items()}
        kernel.run(*given.values(), **options)
        return given[out][index].tobytes()

    trail = npusim.why(kernel, *arrays.values(), place=out, index=index, **options)
    first, masks = element(), {each.name: each.mask for each in trail.inputs}
    assert np.array(trail.value, arrays[out].dtype).tobytes() == first
    assert masks.keys() & set(inputs)
    if trail[-1].kind == "input":
        assert masks[trail[-1].variable][trail[-1].index]
        assert arrays[trail[-1].variable][trail[-1].index] == trail[-1].value
    for spoil in (-1000, 1000):
        others = {}
        for name in inputs:
            noise = (spoil * rng.uniform(1, 2, arrays[name].shape)).astype(arrays[name].dtype)
            others[name] = np.where(masks.get(name, False), arrays[name], noise)
        assert element(**others) == first, "an input that was not named changed the element"
    for name in masks.keys() & set(inputs):
        array = arrays[name]
        for place in rng.permutation(np.flatnonzero(masks[name]))[:TRIED]:
            chosen = np.arange(array.size).reshape(array.shape) == place
            values = (np.nan, 1000, -1000) if array.dtype.kind == "f" else (1000, -1000)
            changed = (np.where(chosen, value, array).astype(array.dtype) for value in values)
            assert any(element(**{name: each}) != first for each in changed), (name, place)


def data(seed, shape, dtype=np.float32):
    return np.random.default_rng(seed).uniform(0.5, 1.5, (2, *shape)).astype(dtype)


TILE_STAGES = {
    **{name: [(name, "a b", "new")] for name in ("tadd", "tsub", "tmul", "tmax", "tmin")},
    **{name: [(name, "a", "new")] for name in ("tneg", "tmov")},
    "scale": [("tmuls", "a half", "new")],
    "transpose": [("ttrans", "a scratch", "new")],
    "gather": [("tgather", "a order scratch", "new")],
    "round": [("tcvt", "a", "narrow"), ("tcvt", "narrow", "new")],
    "rows": [("trowsum", "a scratch", "column"), ("trowexpandadd", "b column", "new")],
    "columns": [("tcolmax", "a", "row"), ("tcolexpandmul", "b row", "new")],
}


@settings(max_examples=20)
@given(programs(TILE_STAGES), seeds, st.booleans())
def test_tile_ops(stages, seed, timing):
    shape, k = (16, 16), Builder()
    for name, array in zip(("v0", "v1"), data(seed, shape), strict=True):
        k.load(name, array)
    k.load("order", np.random.default_rng(seed).integers(0, 256, shape, np.int32))
    k.scalar("half", 0.5, "f32")
    k.tile("scratch", shape, np.float32)
    k.tile("narrow", shape, np.float16)
    k.tile("column", (16, 1), np.float32, extra="blayout=col_major")
    k.tile("row", (1, 16), np.float32)
    for number, (stage, other) in enumerate(stages, 2):
        names = {"a": f"v{number - 1}", "b": f"v{other % number}", "new": f"v{number}"}
        k.tile(names["new"], shape, np.float32)
        for op, sources, result in TILE_STAGES[stage]:
            k.op(op, [names.get(e, e) for e in sources.split()], [names.get(result, result)])
    k.store(names["new"], shape, np.float32)
    inputs, out = ["v0_in_gm", "v1_in_gm"], f"{names['new']}_out_gm"
    check(load_text(k.text), k.arrays, inputs, out, seed, timing=timing)


SCOPE_STAGES = {
    **{name: f"%new = pto.{name} %a, %b, %all : !f32" for name in ("vadd", "vmul", "vmax")},
    "sum": """%t = pto.vcadd %a, %few : !f32
        %u = pto.vdup %t, %all {position = "LOWEST"} : !f32
        %new = pto.vadd %u, %b, %all : !f32""",
    "interleave": "%t, %new = pto.vintlv %a, %b : !f32, !f32",
    "deinterleave": "%new, %t = pto.vdintlv %a, %b : !f32, !f32",
    "select": "%new = pto.vsel %a, %b, %few : !f32",
    "gather": "%new = pto.vgather2 %y, %order_v, %all : !f32",
    "shift": """pto.vsts %a, %spill[%c0], %all
        pto.vsts %b, %spill[%c64], %all
        pto.vsts %b, %spill[%c8], %few
        pto.mem_bar "VST_VLD"
        %new = pto.vlds %spill[%c16] : !f32
        pto.mem_bar "VLD_VST" """,
    "loop": """%new = scf.for %t = %c0 to %c3 step %c1 iter_args(%u = %a) -> (!f32) {
        %w = pto.vadd %u, %b, %all : !f32
        scf.yield %w : !f32
        }""",
}


def joined(table, stages):
    """The stages' lines, and the name of the last value. They start from `%v0` and `%v1`."""
    lines = []
    for number, (stage, other) in enumerate(stages, 2):
        names = {"a": f"v{number - 1}", "b": f"v{other % number}", "new": f"v{number}"}
        names |= {name: f"{name}{number}" for name in "tuw"}
        lines.append(re.sub(r"%(\w+)", lambda m, n=names: f"%{n.get(m[1], m[1])}", table[stage]))
    return "\n".join(lines), f"%{names['new']}"


@settings(max_examples=20)
@given(programs(SCOPE_STAGES), seeds, st.booleans())
def test_vector_scopes(stages, seed, timing):
    x, y = data(seed, [64])
    order = np.random.default_rng(seed).integers(0, 64, 64, np.int32)
    arrays = {"x": x, "y": y, "order": order, "spill": np.zeros(128, np.float32), "out": 0 * x}
    lines, last = joined(SCOPE_STAGES, stages)
    body = f"""%all = pto.pset_b32 "PAT_ALL" : !b32
        %few = pto.pset_b32 "PAT_VL32" : !b32
        %v0 = pto.vlds %y[%c0] : !f32
        %v1 = pto.vlds %x[%c0] : !f32
        %order_v = pto.vlds %order[%c0] : !i32
        {lines}
        pto.vsts {last}, %out[%c0], %all"""
    named = {f"{name}_gm": array for name, array in arrays.items()}
    inputs = ["x_gm", "y_gm", "spill_gm", "out_gm"]
    check(load_text(text_of(body, arrays)), named, inputs, "out_gm", seed, timing=timing)


THREAD_STAGES = {
    "add": "%new = arith.addi %a, %b : i32",
    "scale": "%new = arith.muli %a, %c3 : i32",
    "butterfly": "%new = pto.shuffle_bfly %a, %c5 : i32, i32 -> i32",
    "down": "%new = pto.shuffle_down %a, %c3 : i32, i32 -> i32",
    "sum": "%t = pto.redux_add %a signed : i32 -> i32\n%new = arith.addi %t, %b : i32",
    "select": "%new = arith.select %odd, %a, %b : i32",
    "branch": """%new = scf.if %odd -> (i32) {
        %t = arith.addi %a, %c7 : i32
        scf.yield %t : i32
        } else {
        scf.yield %b : i32
        }""",
    "loop": """%new = scf.for %t = %c0 to %low step %c1 iter_args(%u = %a) -> (i32) : i32 {
        %w = arith.addi %u, %b : i32
        scf.yield %w : i32
        }""",
}


@settings(max_examples=20)
@given(programs(THREAD_STAGES), seeds, st.booleans())
def test_simt_threads(stages, seed, timing):
    lines, last = joined(THREAD_STAGES, stages)
    body = f"""%low = arith.andi %tid, %c3 : i32
        %bit = arith.andi %tid, %c1 : i32
        %odd = arith.cmpi eq, %bit, %c1 : i32
        %far = arith.xori %tid, %c7 : i32
        %j = arith.index_cast %far : i32 to index
        %v0 = pto.ldg %in[%j] l1cache(cache) : {simt.P} -> i32
        %v1 = arith.addi %x, %c1 : i32
        {lines}
        %y = arith.addi {last}, %c2 : i32"""
    given = np.random.default_rng(seed).integers(1, 100, 64, np.int32)
    arrays = {"in": given, "out": np.zeros_like(given)}
    kernel = load_text(simt.kernel(body, (64, 1, 1)))
    check(kernel, arrays, ["in", "out"], "out", seed, timing=timing)


@pytest.mark.parametrize(
    ("name", "blocks", "shapes"),
    [
        ("gemm", 4, {"a": (256, 512), "b": (512, 256), "c": (256, 256)}),
        ("flash_attention", 2, {"q": (128, 64), "k": (256, 64), "v": (256, 64), "out": (128, 64)}),
    ],
)
def test_products_and_pipes_between_cores(name, blocks, shapes):
    *inputs, out = shapes
    arrays = {each: data(n, shapes[each], np.float16)[0] - 1 for n, each in enumerate(inputs)}
    arrays[out] = np.zeros(shapes[out], np.float32)
    check(npusim.load(EXAMPLES / f"pto/{name}.pto"), arrays, inputs, out, 1, blocks=blocks)
