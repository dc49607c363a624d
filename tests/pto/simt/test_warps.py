"""Warps that wait for one another, share memory, or point to different buffers."""

import ml_dtypes
import numpy as np
import pytest

import npusim
from tests.pto.simt.kernels import P, kernel
from tests.support import ELEMENTS, both_modes, line_of, load_text

U = "!pto.ptr<i32, ub>"
COUNT = 96
X = np.arange(COUNT, dtype=np.int32) * 7 % 31
PRELUDE = f"""%origin = arith.constant 0 : i64
%ub = pto.castptr %origin : i64 -> {U}
%zero = arith.constant 0 : index
%last = arith.constant {COUNT - 1} : index
%mirror = arith.subi %last, %i : index
%warp = arith.shrui %tid, %c5 : i32
%first_warp = arith.cmpi eq, %warp, %c0 : i32
%lane = pto.get_laneid : i32
%leader = arith.cmpi eq, %lane, %c0 : i32
"""
PUT = f"pto.store %x, %ub[%i] : {U}, i32 // put"
GET = f"%y = pto.load %ub[%mirror] : {U} -> i32 // get"


def run(body, **options):
    x, y = X.copy(), np.zeros(COUNT, np.int32)
    result = load_text(kernel(PRELUDE + body, (COUNT, 1, 1))).run(x, y, **options)
    return x, y, result


def spin(load):
    """Until a load or an atomic gives `%busy`'s opposite."""
    return f"""scf.while : () -> () {{ // spin
      {load}
      scf.condition(%busy)
    }} do {{
      scf.yield
    }}"""


def lock(body):
    take = f"""%was = pto.atomic_cas %ub, %c0, %c1 signed : {U}, i32 -> i32
    %busy = arith.cmpi ne, %was, %c0 : i32"""
    release = f"pto.threadfence\n%held = pto.atomic_exch %ub, %c0 signed : {U}, i32 -> i32"
    return f"{spin(take)}\n{body}\n{release}"


@both_modes
def test_warps_meet_at_barriers_in_different_arms(mode):
    body = f"""%before = pto.atomic_add %in, %c0 signed : {P}, i32 -> i32
    %more = arith.addi %x, %c1 : i32
    pto.stg %more, %in[%i] : {P}, i32
    %y = scf.if %first_warp -> i32 {{
      pto.syncthreads
      %theirs = pto.load %ub[%mirror] : {U} -> i32
      scf.yield %theirs : i32
    }} else {{
      {PUT}
      pto.syncthreads
      scf.yield %x : i32
    }}"""
    x, y, _ = run(body, **mode)
    assert y.tolist() == [*X[::-1][:32], *X[32:]]
    assert x.tolist() == (X + 1).tolist()


@both_modes
def test_a_barrier_does_not_wait_for_warps_that_have_ended(mode):
    body = "scf.if %first_warp {\npto.syncthreads\n}\n%y = arith.addi %x, %c0 : i32"
    assert run(body, **mode)[1].tolist() == X.tolist()


@both_modes
def test_a_lock_is_passed_from_warp_to_warp(mode):
    count = f"""%sum = pto.ldg %in[%zero] : {P} -> i32
    %more = arith.addi %sum, %c7 : i32
    pto.stg %more, %in[%zero] : {P}, i32"""
    x, _, _ = run(f"scf.if %leader {{\n{lock(count)}\n}}\n%y = pto.get_laneid : i32", **mode)
    assert x[0] == X[0] + 3 * 7


@both_modes
def test_threads_of_one_warp_that_wait_for_each_other_deadlock(mode):
    body = f"{lock('')}\n%y = pto.get_laneid : i32"
    *_, result = run(body, check=False, **mode)
    assert result.status == "deadlock"
    assert result.errors[0].locations[0].line == line_of(kernel(PRELUDE + body), "// spin")


FILL = f"pto.store %c0, %ub[%i] : {U}, i32\npto.syncthreads"
COUNT_UP = f"%old = pto.atomic_add %ub, %c1 signed : {U}, i32 -> i32 // put"
TOTAL = f"%y = pto.load %ub[%zero] : {U} -> i32 // get"


@pytest.mark.parametrize(
    ("lines", "races"),
    [
        ([PUT, GET], True),
        ([PUT, "pto.syncthreads", GET], False),
        ([FILL, GET, PUT], True),
        ([PUT, GET.replace("%mirror", "%i")], False),
        ([f"pto.store %c1, %ub[%zero] : {U}, i32", TOTAL], False),
        ([FILL, COUNT_UP, TOTAL], True),
        ([FILL, COUNT_UP, "pto.syncthreads", TOTAL], False),
        ([PUT, "pto.threadfence_block", GET], False),
    ],
)
def test_a_missing_barrier_between_warps_is_a_race(lines, races):
    body = "\n".join(lines)
    findings = run(body, sanitize=True)[2].findings
    found = [(f.kind, f.severity, {place.line for place in f.locations}) for f in findings]
    assert len(found) == races
    if races:
        text = kernel(PRELUDE + body)
        assert found == [("race", "warning", {line_of(text, "// put"), line_of(text, "// get")})]


@both_modes
def test_threads_may_point_into_different_buffers(mode):
    body = f"""%p = arith.select %leader, %out, %in : {P}
    %y = pto.ldg %p[%i] : {P} -> i32"""
    assert run(body, **mode)[1].tolist() == (X * (np.arange(COUNT) % 32 != 0)).tolist()


def test_switches_regions_and_ops_of_the_scalar_unit():
    body = """%which = arith.index_cast %warp : i32 to index
    %y = scf.index_switch %which -> i32
    case 0 {
      %blocks = pto.get_block_num
      %n = arith.trunci %blocks : i64 to i32
      scf.yield %n : i32
    }
    case 2 {
      %same = scf.execute_region -> i32 {
        scf.yield %x : i32
      }
      scf.yield %same : i32
    }
    default {
      scf.yield %c7 : i32
    }"""
    assert run(body)[1].tolist() == [1] * 32 + [7] * 32 + X[64:].tolist()


def test_threads_reach_a_tile_by_its_address():
    tile = "!pto.tile_buf<vec, 1x128xi32>"
    outer = f"""%at = arith.constant 512 : i64
    %tile = pto.alloc_tile addr = %at : {tile}
    pto.section.simt <<<{COUNT}, 1, 1>>> {{
      %tid = pto.get_tid_x : i32
      %by_tile = pto.tile_buf_addr %tile : {tile} -> {U}
      %by_number = pto.castptr %at : i64 -> {U}
      pto.store %tid, %by_tile[%tid] : {U}, i32
      %back = pto.load %by_number[%tid] : {U} -> i32
      pto.stg %back, %out[%tid] : {P}, i32
    }}"""
    y = np.zeros(COUNT, np.int32)
    load_text(kernel("%y = pto.get_laneid : i32", outer=outer)).run(X.copy(), y)
    assert y.tolist() == list(range(COUNT))


def test_a_trap_fires_only_if_a_thread_reaches_it():
    body = "%bad = arith.cmpi sgt, %x, %limit : i32\nscf.if %bad {\npto.trap\n}\n%y = pto.get_tid_y : i32"
    for limit, status in [(30, "ok"), (29, "fault")]:
        *_, result = run(f"%limit = arith.constant {limit} : i32\n{body}", check=False)
        assert result.status == status


@pytest.mark.parametrize(
    ("name", "dtype", "function"),
    [
        ("add", np.float32, np.add),
        ("add", np.float16, np.add),
        ("sub", ml_dtypes.bfloat16, np.subtract),
        ("min", np.int32, min),
        ("max", np.uint32, max),
        ("xor", np.int64, np.bitwise_xor),
        ("exch", np.int32, lambda old, new: new),
        ("cas", np.int32, lambda old, new: new if old == 0 else old),
    ],
)
def test_atomics_agree_with_one_thread_at_a_time(name, dtype, function):
    element = ELEMENTS[np.dtype(dtype).name].removeprefix("u")
    pointer = f"!pto.ptr<{element}, gm>"
    text = f"""func.func @kernel(%bins: {pointer}, %data: {pointer}, %where: {P}) {{
      pto.section.simt <<<{COUNT}, 1, 1>>> {{
        %tid = pto.get_tid_x : i32
        %bin = pto.ldg %where[%tid] : {P} -> i32
        %p = pto.addptr %bins, %bin : {pointer} -> {pointer}
        %v = pto.ldg %data[%tid] : {pointer} -> {element}
        %zero = arith.constant 0 : {element}
        %old = pto.atomic_{name} %p, {"%zero, " * (name == "cas")}%v
            {"unsigned" * (dtype is np.uint32)} : {pointer}, {element} -> {element}
        pto.stg %old, %data[%tid] : {pointer}, {element}
      }}
      return
    }}"""
    generator = np.random.default_rng(0)
    data = generator.uniform(-99, 99, COUNT)
    data = (data.astype(np.int64) if np.issubdtype(dtype, np.integer) else data).astype(dtype)
    where, bins = generator.geometric(0.4, COUNT).astype(np.int32), np.zeros(32, dtype)
    expected, seen = bins.copy(), []
    for at, value in zip(where, data, strict=True):
        seen.append(expected[at])
        expected[at] = function(expected[at], value)
    load_text(text).run(bins, data, where)
    assert (bins.tolist(), data.tolist()) == (expected.tolist(), np.array(seen).tolist())


def test_local_buffers_are_limited_in_all():
    lines = [f"%a{n} = llvm.alloca %size x i32 : (i32) -> !llvm.ptr" for n in range(2)]
    body = "\n".join(["%size = arith.constant 9000 : i32", *lines, "%y = pto.get_tid_y : i32"])
    with pytest.raises(npusim.LimitError, match="local buffers"):
        run(body)


def test_calls_are_translated_once_for_each_depth_and_may_not_recurse():
    def chain(depth, last):
        calls = [f"func.call @f{n + 1}() : () -> ()\n" * 2 for n in range(depth)]
        functions = [
            f"func.func @f{n}() {{\n{body}return\n}}" for n, body in enumerate([*calls, last])
        ]
        never = "%no = arith.cmpi slt, %tid, %c0 : i32\nscf.if %no {\nfunc.call @f0() : () -> ()\n}"
        text = kernel(f"{never}\n%y = pto.get_laneid : i32")
        return load_text(text.removesuffix("}") + "\n".join(functions) + "}")

    y = np.zeros(40, np.int32)
    chain(40, "").run(y.copy(), y)
    assert y[33] == 1
    with pytest.raises(npusim.LimitError, match="nest deeper"):
        chain(1, "func.call @f0() : () -> ()\n").run(y.copy(), y)


@pytest.mark.parametrize(
    ("op", "reference"),
    [
        ("addi %v", np.sum),
        ("maxi %v signed", np.max),
        ("mini %v signed", np.min),
        ("maxi %v unsigned", lambda v, axis: v.view(np.uint32).max(axis).view(np.int32)),
        ("addf %f", np.sum),
        ("maxf %f", np.max),
        ("minf %f", np.min),
    ],
)
def test_the_typed_reductions_of_later_ptoas(op, reference):
    lines = "%v = arith.subi %x, %c7 : i32\n%f = arith.sitofp %v : i32 to f32\n"
    if op.endswith("%f"):
        lines += f"%r = pto.redux_{op} : f32 -> f32\n%y = arith.fptosi %r : f32 to i32"
    else:
        lines += f"%y = pto.redux_{op} : i32 -> i32"
    _, y, result = run(lines)
    assert y.tolist() == reference((X - 7).reshape(-1, 32), axis=1).repeat(32).tolist()
    assert not result.findings
