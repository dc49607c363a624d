"""A scope as an op: its faults, footprint, hazards and work."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import npusim
from npusim.base.errors import InputError, KernelError, LimitError, UnsupportedError
from npusim.core.work.vector import Instruction, Loop, Move
from npusim.isa.pto.ops.vector import scope
from npusim.isa.pto.vecscope import unit
from tests.pto.vector.kernels import PITCH, random, run, text_of
from tests.support import EXAMPLES, both_modes, line_of, load_text

ALL = '%all = pto.pset_b32 "PAT_ALL" : !b32'
UB_BYTES = 262144
CHECKED = {"sanitize": True, "check": False}


def arrays():
    return {"x": random(2048), "y": np.zeros(2048, np.float32)}


@pytest.fixture
def scopes(monkeypatch):
    """The scope ops of the runs so far."""
    made, init = [], scope.Scope.__init__
    monkeypatch.setattr(
        scope.Scope, "__init__", lambda op, *rest: made.append(op) or init(op, *rest)
    )
    return made


def copy_loop(source="%x", count=2000):
    return f"""%left = scf.for %i = %c0 to %c2048 step %c64 iter_args(%n = %c{count}_i32) -> (i32) {{
      %v = pto.vlds {source}[%i] : !f32
      %m, %next = pto.plt_b32 %n : !b32, i32
      pto.vsts %v, %y[%i], %m
      scf.yield %next : i32
    }}"""


def at(address):
    return f"%p = pto.castptr %c{address}_i64 : i64 -> !pto.ptr<f32, ub>\n"


@both_modes
@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (at(UB_BYTES - 8000) + copy_loop("%p", 2001), "out-of-bounds"),
        (at(16) + copy_loop("%p"), "misaligned"),
    ],
)
def test_a_fault_names_the_line_inside_the_scope(body, kind, mode):
    result = run(body, options={**mode, "check": False}, **arrays())
    (finding,) = result.findings
    assert (result.status, finding.kind) == ("fault", kind)
    assert finding.locations[0].line == line_of(text_of(body, arrays()), "pto.vlds")


def test_a_masked_tail_may_hang_over_the_end_of_ub():
    assert run(at(UB_BYTES - 8000) + copy_loop("%p"), **arrays()).status == "ok"


@pytest.mark.parametrize(("count", "kinds"), [(2000, []), (2001, ["uninitialized"])])
def test_a_masked_tail_is_no_uninitialised_read(count, kinds):
    result = run(copy_loop(count=count), options=CHECKED, x=random(2000), y=random(2048))
    assert [finding.kind for finding in result.findings] == kinds


@pytest.mark.parametrize("batched", [True, False])
@pytest.mark.parametrize("options", [{}, {"timing": True}, {"values": False}])
def test_the_footprint_is_exact_and_strided(scopes, batched, options):
    body = """%m = pto.pset_b32 "PAT_VL10" : !b32
    scf.for %i = %c0 to %c2048 step %c64 {
      %v = pto.vlds %x[%i] : !f32
      pto.vsts %v, %y[%i], %m
      %again = pto.vlds %y[%i] : !f32
      pto.vsts %again, %y[%i], %m
    }"""
    run(body, settings={"vector.batch": batched}, options=options, **arrays())
    first = line_of(text_of(body, arrays()), "pto.vlds")
    found = [
        (a.kind, a.address, a.size, a.dims, a.location.line - first) for a in scopes[0].footprint()
    ]
    rows = ((32, 256),)
    assert found == [
        ("read", 0, 40, rows, 0),
        ("write", PITCH, 40, rows, 1),
        ("write", PITCH, 40, rows, 3),
    ]


@pytest.mark.parametrize(
    ("dist", "size"),
    [("NORM", 1), ("US_B16", 2), ("E2B_B32", 4), ("UNPK_B16", 2), ("DS_B16", 4), ("BRC_BLK", 32)],
)
def test_one_used_byte_reads_the_whole_element_that_it_comes_from(scopes, dist, size):
    body = f"""%m = pto.pset_b8 "PAT_VL1" : !b8
    %v = pto.vlds %x[%c0] {{dist = "{dist}"}} : !ui8
    pto.vsts %v, %y[%c0], %m"""
    run(body, **arrays())
    assert [(a.kind, a.size) for a in scopes[0].footprint()] == [("read", size), ("write", 1)]


@pytest.mark.parametrize("log", [unit.MAX_LOG, 1])
@pytest.mark.parametrize(
    ("fence", "second", "races"),
    [
        ("", "%w = pto.vlds %y[%c56] : !f32", True),
        ("", "%w = pto.vlds %y[%c64] : !f32", False),
        ("VST_VLD", "%w = pto.vlds %y[%c0] : !f32", False),
        ("VV_ALL", "%w = pto.vlds %y[%c0] : !f32", False),
        ("VLD_VST", "%w = pto.vlds %y[%c0] : !f32", True),
        ("VST_VLD", "%w = pto.load_scalar %y[%c0] : f32", True),
        ("VS_ALL", "%w = pto.load_scalar %y[%c0] : f32", False),
        ("VST_VLD", "pto.vsts %other, %y[%c0], %all", True),
        ("VST_VST", "pto.vsts %other, %y[%c0], %all", False),
        ("", "pto.vsts %v, %y[%c8], %all", False),
    ],
)
def test_hazards_inside_a_scope(fence, second, races, log, monkeypatch):
    monkeypatch.setattr(unit, "MAX_LOG", log)
    body = f"""{ALL}
    %v = pto.vlds %x[%c0] : !f32
    %other = pto.vabs %v, %all : !f32
    pto.vsts %v, %y[%c0], %all // first
    {fence and f'pto.mem_bar "{fence}"'}
    {second} // second"""
    text = text_of(body, arrays())
    findings = run(body, options=CHECKED, **arrays()).findings
    found = [(f.kind, f.severity, [place.line for place in f.locations]) for f in findings]
    assert found == [("race", "warning", [line_of(text, "second"), line_of(text, "first")])] * races


def test_a_scope_that_is_run_again_has_the_footprint_of_its_new_addresses_and_masks(scopes):
    body = """scf.for %i = %c0 to %c4 step %c1 {
      %half = arith.divui %i, %c2 : index
      %odd = arith.remui %i, %c2 : index
      %at = arith.muli %half, %c64 : index
      %count = arith.addi %odd, %c1 : index
      pto.vecscope {
        %m = pto.vmi.create_mask %count : M<64>
        %v = pto.vmi.vload %x[%at] : V<64xf32>
        pto.vmi.vstore %v, %y[%c0], %m
      }
    }"""
    run(body, scope=False, **arrays())
    reads = [scope.footprint()[0].extent for scope in scopes]
    assert reads == [(0, 4), (0, 8), (256, 260), (256, 264)]


def test_without_its_flag_a_scope_reads_too_early():
    data = arrays()
    text = "\n".join(
        line for line in text_of(copy_loop(), data).splitlines() if "_flag" not in line
    )
    load_text(text).run(*data.values(), timing=True)
    assert not data["y"].any()
    load_text(text).run(*data.values(), timing=True, sync="auto")
    assert_array_equal(data["y"][:2000], data["x"][:2000])


@pytest.mark.parametrize("options", [{"timing": True}, {"values": False}])
def test_work_has_trips_and_dependencies(scopes, options):
    body = f"""{ALL}
    %zero = pto.vbr %c0_i32 : !f32
    %sum = scf.for %i = %c0 to %c640 step %c64 iter_args(%acc = %zero) -> (!f32) {{
      %v = pto.vlds %x[%i] : !f32
      %more = pto.vadd %acc, %v, %all : !f32
      %late = arith.cmpi sge, %i, %c448 : index
      scf.if %late {{
        pto.mem_bar "VLD_VST"
      }}
      scf.yield %more : !f32
    }}
    pto.vsts %sum, %y[%c0], %all"""
    run(body, options=options, **arrays())
    mask, zero, enter, early, late, leave, store = scopes[0].work.body
    load, add, carry = early.body
    fence = Instruction("mem_bar", "fence", 0, (), (), mode="VLD_VST")
    assert (early.trips, late) == (7, Loop(3, (load, add, fence, carry)))
    assert (add.name, add.bits, load.memory) == ("vadd", 32, "load")
    assert add.sources == enter.results + load.results + mask.results
    assert (enter.sources, carry) == (zero.results, Move(add.results, enter.results))
    assert store.sources == leave.results + mask.results


@both_modes
def test_loose_instructions_become_scopes(mode):
    data = arrays()
    body = f"""{ALL}
    %left = scf.for %i = %c0 to %c128 step %c64 iter_args(%n = %c100_i32) -> (i32) {{
      pto.barrier <PIPE_V>
      %m, %next = pto.plt_b32 %n : !b32, i32
      %v = pto.vlds %x[%i] : !f32
      %r = pto.vneg %v, %all : !f32
      pto.vsts %r, %y[%i], %m
      scf.yield %next : i32
    }}"""
    run(body, scope=False, options=mode, **data)
    assert_array_equal(data["y"], np.r_[-data["x"][:100], np.zeros(1948)])


def test_a_loose_loop_is_one_scope_even_if_it_comes_first(scopes):
    body = f"""{ALL}
    %zero = pto.vbr %c0_i32 : !f32
    pto.barrier <PIPE_V>
    %sum = scf.for %i = %c0 to %c128 step %c64 iter_args(%acc = %zero) -> (!f32) {{
      %v = pto.vlds %x[%i] : !f32
      %more = pto.vadd %acc, %v, %all : !f32
      scf.yield %more : !f32
    }}
    pto.vsts %sum, %y[%c0], %all"""
    data = arrays()
    run(body, scope=False, **data)
    assert_array_equal(data["y"][:64], data["x"][:64] + data["x"][64:128])
    assert len(scopes) == 1


def test_a_loose_loop_may_give_its_count_to_the_scalar_unit():
    data = {**arrays(), "counts": np.zeros(8, np.int32)}
    after = """%more = arith.addi %left, %c1_i32 : i32
    %v = pto.vbr %more : !i32
    pto.vsts %v, %y[%c0], %all
    pto.store_scalar %more, %counts[%c0]"""
    run(f"{ALL}\n{copy_loop(count=2050)}\n{after}", scope=False, **data)
    assert data["counts"][0] == data["y"].view(np.int32)[0] == 3
    assert_array_equal(data["y"][64:], data["x"][64:])


def test_strict_scopes_and_calls():
    data, pointer = arrays(), "!pto.ptr<f32, ub>"
    body = f"""pto.strict_vecscope(%x, %y, %c64) {{
    ^bb0(%from: {pointer}, %to: {pointer}, %i: index):
      {ALL}
      %v = pto.vlds %from[%i] : !f32
      %twice = func.call @double(%v, %all) : (!f32, !b32) -> !f32
      %r = func.call @double(%twice, %all) : (!f32, !b32) -> !f32
      pto.vsts %r, %to[%i], %all
    }} : ({pointer}, {pointer}, index) -> ()"""
    helper = """func.func private @double(%v: !f32, %m: !b32) -> !f32 {
      %r = pto.vadd %v, %v, %m : !f32
      return %r : !f32
    }
    func.func @kernel"""
    load_text(text_of(body, data, scope=False).replace("func.func @kernel", helper)).run(
        *data.values()
    )
    assert_array_equal(data["y"][64:128], 4 * data["x"][64:128])


WIDE = "%u = pto.vmi.vload %x[%c0] : V<128xf32>\n%m = pto.vmi.create_mask %c9 : M<64>\n"


@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        ("pto.barrier <PIPE_V>", KernelError, "cannot stand inside"),
        ("pto.vecscope { }", KernelError, "cannot hold another"),
        ("%w = pto.vaddd %v, %v, %all : !f32", UnsupportedError, "did you mean 'pto.vadd'"),
        ('%w = pto.vlds %x[%c0] {dist = "FOLD"} : !f32', UnsupportedError, "unknown distribution"),
        ("%w = pto.vabs %v, %all {fast} : !f32", UnsupportedError, "unknown attribute"),
        ('%w = pto.vlds %x[%c0] {dist = "SPLT4CHN"} : !ui8', UnsupportedError, "no manual defines"),
        ("%w = pto.vadd %v, %all : !f32", InputError, "takes 3 operands"),
        ("%w = pto.vabs %v, %all : !f16", InputError, "must match"),
        ("%w = pto.vsel %v, %v, %all : !f16", InputError, "must match"),
        ("%w = pto.vintlv %v, %v : !f32", InputError, "gives 2 results"),
        ('%w = pto.vldsx2 %x[%c0], "BDINTLV" : !f32', InputError, "gives 2 results"),
        ("%w = pto.vsts %v, %y[%c0], %all : !f32", InputError, "gives 0 results"),
        ('%w = pto.vpack %v, "LOWER" : !ui8', InputError, "twice as wide"),
        ("%s = arith.constant 1.5 : f32\n%w = pto.vbr %s : !i32", InputError, "is a float"),
        (f"{WIDE}%w = pto.vmi.vneg %u, %m : V<128xf32>", InputError, "64 lanes, and governs 128"),
        (f"{WIDE}%w = pto.vmi.shuffle %u[0, 128] : V<2xf32>", InputError, "from 0 to 127"),
        (f"{WIDE}%w = pto.vmi.channel_merge %u, %u : V<128xf32>", InputError, "needs 256"),
        (
            f'{WIDE}%w = pto.vmi.vneg %u, %m {{pmode = "merge"}} : V<128xf32>',
            InputError,
            "needs 128 lanes",
        ),
        ("%w = pto.vlds %x_gm[%c0] : !f32", InputError, "in UB"),
        ("%w = pto.vlds %x[%c0] : !pto.vreg<32xf32>", InputError, "fill a register"),
        ("%w = pto.vmi.vload %x[%c0] : V<99999999xf32>", LimitError, "lanes"),
        ("scf.for %i = %c0 to %c99999999999 step %c1 { }", LimitError, "steps"),
    ],
)
def test_bad_instructions_are_refused_at_their_line(line, error, message):
    body = f"{ALL}\n%v = pto.vlds %x[%c0] : !f32\n{line} // here"
    with pytest.raises(error, match=message) as caught:
        run(body, settings={"vector.undocumented": "refuse"}, **arrays())
    assert caught.value.findings[0].locations[0].line == line_of(text_of(body, arrays()), "// here")


def test_a_loaded_register_does_not_outlive_its_scope():
    body = f"{ALL}\n%v = pto.vlds %x[%c0] : !f32\npto.barrier <PIPE_V>\npto.vsts %v, %y[%c0], %all"
    with pytest.raises(KernelError, match="outlives"):
        run(body, scope=False, **arrays())


@pytest.mark.parametrize("options", [{}, {"sanitize": True}])
def test_the_example(options):
    x, y = random((32, 200)), np.zeros((32, 200), np.float32)
    result = npusim.load(EXAMPLES / "pto" / "vector_micro.pto").run(x, y, **options)
    assert_allclose(y, x / np.sqrt((x.astype(float) ** 2).mean(1, keepdims=True) + 1e-6), rtol=1e-5)
    assert not result.findings
