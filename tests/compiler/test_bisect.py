"""Plants a fault in one pass of a made-up compiler, and expects `bisect` to name that pass."""

import json

import numpy as np
import pytest

import npusim
from npusim.analysis.ir_diff import MAX_SHOWN, Line, ir_diff
from tests.compiler.dumps import (
    TILE,
    after,
    arrays,
    block,
    flag,
    function,
    line_at,
    module,
    scaled,
    without,
    write,
)

APART = (0, 2048, 4096)
SYNCED = function(sync=True, at=APART)
RIGHT = {
    "canonicalize": function(),
    "plan-memory": module(function(at=APART)),
    "pto-insert-sync": SYNCED,
    "cse": module(SYNCED),
}
UNKNOWN = function(extra=["pto.tfrobnicate"])


def bisect(folder, stages, *args, **options):
    return npusim.bisect(write(folder, *stages.items()), *args or arrays(), check=False, **options)


def statuses(outcome):
    return [stage.status for stage in outcome.stages]


def test_right_output_has_nothing_to_report(tmp_path):
    args = arrays()
    outcome = bisect(tmp_path, RIGHT, *args)
    assert (outcome.verdict_code, outcome.culprit, outcome.findings) == (0, None, [])
    assert [stage.sync for stage in outcome.stages] == ["auto", "auto", "explicit", "explicit"]
    assert [stage.changed for stage in outcome.stages] == [True, True, True, False]
    assert not args[2].any()


@pytest.mark.parametrize(
    ("name", "text", "kind", "code", "op"),
    [
        ("plan-memory", module(function(at=(0, 0, 4096))), "diff", 1, "pto.tstore"),
        ("plan-memory", module(function(at=(0, 2048, 1 << 20))), "out-of-bounds", 1, "pto."),
        ("pto-insert-sync", without(SYNCED, "<PIPE_MTE3>"), "race", 1, "pto.tstore"),
        ("pto-insert-sync", function(at=APART), "race", 1, "pto.tsub"),
        ("cse", module(without(SYNCED, "set_flag[<PIPE_V>")), "deadlock", 3, "pto.wait_flag"),
        ("cse", module(without(SYNCED, "_flag")), "race", 1, "pto.tsub"),
        ("cse", module(SYNCED.replace("%0, %1", "%1, %0")), "diff", 1, "pto.tstore"),
    ],
    ids=["overlap", "overrun", "one flag", "no sync", "hang", "sync lost", "swapped"],
)
def test_the_pass_is_named_and_the_finding_points_into_its_section(
    tmp_path, name, text, kind, code, op
):
    outcome = bisect(tmp_path, RIGHT | {name: text})
    assert (outcome.culprit.name, outcome.verdict_code) == (name, code)
    first = outcome.findings[0]
    assert first.kind == kind
    assert op in line_at(first.locations[0])
    assert 0 < first.locations[0].line - outcome.culprit.location.line <= len(text.splitlines())
    assert name in line_at(outcome.culprit.location)


def test_only_the_first_fault_is_blamed_and_a_cure_is_noted(tmp_path):
    stages = {"a": function(), "b": function(op="tadd"), "c": function(op="tmul"), "d": function()}
    outcome = bisect(tmp_path, stages)
    assert (outcome.culprit.name, statuses(outcome)) == ("b", ["good", "bad", "bad", "good"])
    assert any("good again from d" in each.message for each in outcome.findings)
    assert [(row.mark, row.text[:8]) for row in outcome.changes if row.mark in "+-"] == [
        ("-", "pto.tsub"),
        ("+", "pto.tadd"),
    ]


def test_by_default_it_raises(tmp_path):
    with pytest.raises(npusim.KernelError, match="after b: 512 of 512 elements"):
        npusim.bisect(write(tmp_path, ("a", function()), ("b", function(op="tadd"))), *arrays())


def test_a_stage_that_cannot_run_is_never_good(tmp_path):
    vouched = bisect(
        tmp_path, {"a": function(), "b": UNKNOWN, "c": UNKNOWN, "d": function(at=APART)}
    )
    assert (statuses(vouched), vouched.verdict_code) == (["good", "not run", "not run", "good"], 0)
    assert "pto.tfrobnicate" in line_at(vouched.findings[0].locations[0])
    assert vouched.findings[0].severity == "warning"
    assert bisect(tmp_path, RIGHT | {"last": UNKNOWN}).verdict_code == 4
    assert bisect(tmp_path, RIGHT | {"cut short": SYNCED[:400]}).verdict_code == 4
    hidden = bisect(tmp_path, {"a": function(), "b": UNKNOWN, "c": function(op="tadd")})
    assert hidden.suspects == [1, 2]


def test_a_failed_pass_is_not_run_and_cpp_is_out_of_scope(tmp_path):
    failed = after("lower", SYNCED).replace("SomePass", "SomePass Failed")
    outcome = npusim.bisect(write(tmp_path, *RIGHT.items(), failed), *arrays(), check=False)
    assert (outcome.stages[-1].reason, outcome.verdict_code) == ("the pass failed", 4)
    emitted = module(block("emitc.func @k() {", "emitc.return"))
    outcome = bisect(tmp_path, RIGHT | {"emit": emitted})
    assert (outcome.stages[-1].status, outcome.verdict_code) == ("not run", 0)


def test_a_fault_of_the_kernel_is_blamed_on_no_pass_and_hides_no_other(tmp_path):
    outcome = bisect(tmp_path, RIGHT, blocks=2)  # both blocks write all of the result
    assert (outcome.culprit, outcome.verdict_code) == (None, 1)
    assert "already in the first stage" in outcome.findings[0].message
    racy = RIGHT | {"cse": module(without(SYNCED, "<PIPE_MTE3>"))}
    assert bisect(tmp_path, racy, blocks=2).culprit.name == "cse"


def test_sync_by_hand_is_taken_as_written_unless_a_sync_pass_follows(tmp_path):
    partly = without(SYNCED, "<PIPE_MTE3>")
    assert bisect(tmp_path, {"a": SYNCED, "b": partly}).culprit.name == "b"
    assert bisect(tmp_path, {"a": partly, "inject-barrier-all-sync": SYNCED}).verdict_code == 0
    assert bisect(tmp_path, {"a": function(at=APART), "mine": partly}).culprit.name == "mine"
    stages = {"a": function(at=APART), "half": partly, "rest": SYNCED}
    assert bisect(tmp_path, stages, sync_pass="rest").verdict_code == 0


def test_a_sync_pass_counts_only_when_every_function_has_had_it(tmp_path):
    def halves(sync):
        call = "call @inner(%arg0, %arg1, %arg2) : () -> ()"
        outer = block(SYNCED.splitlines()[0], *flag("S", "V") * sync, call, "return")
        return outer, function("inner", sync=sync, at=APART, marks="")

    sections = [("pto-insert-sync", each) for each in halves(True)]
    path = write(tmp_path, ("start", module(*halves(False))), *sections)
    assert statuses(npusim.bisect(path, *arrays())) == ["good", "good"]


def test_rounding_is_noted_and_the_tolerance_follows_the_size_of_the_data(tmp_path):
    stages = {"a": function(), "b": function(extra=scaled(1.000001))}
    assert any("but within" in each.message for each in bisect(tmp_path, stages).findings)
    assert bisect(tmp_path, stages, rtol=0, atol=0).culprit.name == "b"
    tiny = [each * 1e-9 for each in arrays()]
    assert bisect(tmp_path, {"a": function(), "b": function(op="tadd")}, *tiny).culprit.name == "b"


def test_what_comes_from_unwritten_memory_may_change_with_the_addresses(tmp_path):
    def stores_leftovers(address):
        return without(function(at=(0, 2048, address)), "pto.tsub")

    outcome = bisect(tmp_path, {"a": stores_leftovers(4096), "b": stores_leftovers(0)})
    assert outcome.verdict_code == 0
    assert any("512 elements that come from on-chip" in each.message for each in outcome.findings)


def test_a_printed_tile_may_change_its_name(tmp_path):
    prints = function(extra=[f"pto.tprint ins(%2 : {TILE})"])
    assert bisect(tmp_path, {"a": prints, "b": prints.replace("%2", "%sum")}).verdict_code == 0
    other = prints.replace("tprint ins(%2", "tprint ins(%1")
    assert bisect(tmp_path, {"a": prints, "b": other}).culprit.name == "b"


def test_a_template_marked_vector_runs_on_the_cube_that_calls_it():
    mark = "pto.kernel_kind = #pto.kernel_kind<{}>".format
    store = "%one = arith.constant 1 : i32", "%c0 = arith.constant 0 : index"
    store += "pto.store_scalar %one, %p[%c0] : !pto.ptr<i32>, i32", "return"
    head = "func.func @{}(%p: !pto.ptr<i32>) attributes {{{}}} {{".format
    caller = block(head("k", mark("cube")), "call @t(%p) : (!pto.ptr<i32>) -> ()", "return")
    template = block(head("t", f"{mark('vector')}, pto.tilelang.instance"), *store)
    npusim.loads(module(caller, template)).run(out := np.zeros(1, np.int32))
    assert out[0] == 1


def test_the_source_checks_the_first_pass_and_lends_its_names(tmp_path, cli):
    write(tmp_path, ("a", module(function(op="tadd"), attributes='pto.target_arch = "a3"')))
    (tmp_path / "k.pto").write_text(function().replace("%arg0", "%x"))
    assert "nothing was compared" in cli("bisect", "dump.txt").out
    code, out, _ = cli("bisect", "dump.txt", "--source", "k.pto", "--arg", "x=ones:8x64xf32")
    assert code == 1
    assert "dump.txt on a3: the first bad pass is a" in out


def test_a_check_that_could_not_fail_says_so(tmp_path, cli):
    write(tmp_path, ("a", function()), ("b", function(op="tadd")))
    assert cli("bisect", "dump.txt").code == 1  # the data that is made up is not zeros
    zeros = ["--arg", "zeros:8x64xf32"] * 3
    code, out, _ = cli("bisect", "dump.txt", *zeros)
    assert code == 0
    assert "every array held only zeros" in out
    assert "ok, races inside a core not checked, values hardly checked" in out
    assert cli("bisect", "dump.txt", *zeros, "--strict").code == 1


def test_reports(tmp_path, cli):
    write(tmp_path, *(RIGHT | {"cse": module(without(SYNCED, "<PIPE_MTE3>"))}).items())
    code, out, _ = cli("bisect", "dump.txt", "--json", "-", "--junit", "out.xml")
    document = json.loads(out)
    assert (code, document["version"], document["status"]) == (1, 1, "failed")
    assert (document["culprit"], document["suspects"]) == ("cse", [3])
    assert [stage["status"] for stage in document["stages"]] == ["good"] * 3 + ["bad"]
    assert [row["text"][:12] for row in document["changes"] if row["mark"] == "-"] == [
        "pto.set_flag",
        "pto.wait_fla",
    ]
    assert "<failure" in (tmp_path / "out.xml").read_text()
    line = document["findings"][0]["locations"][0]["line"]
    assert f"file=dump.txt,line={line}," in cli("bisect", "dump.txt", "--github").out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["missing.txt"], "cannot read missing.txt"),
        (["k.pto"], "no line with 'IR Dump After'"),
        (["empty"], "no .pto or .mlir file"),
        (["dump.txt", "--json", "dump.txt"], "is an input"),
        ([".", "--json", "k.pto"], "is an input"),
        (["dump.txt", "--sync-pass", "cs"], "did you mean 'cse'"),
        (["dump.txt", "--arg", "1"], "takes 3 arguments"),
        (["dump.txt", "--entry", "q"], "no function named 'q'"),
        (["dump.txt", "--rtol", "-1"], "rtol must be"),
        (["dump.txt", "--target", "linx-0.59"], "cannot run on the machine"),
    ],
)
def test_bad_input(tmp_path, cli, words, message):
    write(tmp_path, ("first", "func.func @k(?) {}"), *RIGHT.items())
    (tmp_path / "k.pto").write_text(SYNCED)
    (tmp_path / "empty").mkdir()
    code, _, err = cli("bisect", *words)
    assert code == 2
    assert message in err


def lines(*texts):
    return [Line("f", number, text) for number, text in enumerate(texts, 1)]


def test_renumbering_is_no_change_but_another_operand_is():
    old = lines("%0 = a.load", "%1 = a.load", "%2 = a.sub %0, %1 : f32", "a.store %2, %1 : f32")
    new = lines(
        "%0 = a.new",
        "%1 = a.load",
        "%2 = a.load",
        "%3 = a.sub %2, %1 : f32",
        "a.store %3, %2 : f32",
    )
    assert [(row.mark, row.line) for row in ir_diff(old, new, ())] == [
        *(("+", 1), (" ", 2), (" ", 3), ("-", 3), ("+", 4), (" ", 5))
    ]


def test_a_long_diff_is_cut_to_what_is_near_the_finding():
    old = lines(*(f"a.op {n}" for n in range(300)))
    new = lines(*(f"a.{'new' if n % 10 == 0 else 'op'} {n}" for n in range(300)))
    rows = ir_diff(old, new, {("f", 205)})
    shown = [row.line for row in rows if row.line]
    assert len(shown) <= MAX_SHOWN
    assert {201, 205, 211} <= set(shown)
    hidden = sum(int(row.text.split()[0]) for row in rows if row.mark == "..." and row.text)
    assert hidden + sum(row.mark in "+-" for row in rows) == 60


@pytest.mark.parametrize(("backend", "code"), [("vpto", 0), ("emitc", 1)])
def test_an_nz_view_that_is_marked_nd_breaks_only_the_back_end_that_reads_the_mark(
    tmp_path, backend, code
):
    tile = "!pto.tile_buf<vec, 16x16xf32, blayout=col_major, slayout=row_major>"

    def copy(mark):
        lines = [f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 8, 16, 128)]
        shape, zeros = "[%c2, %c1, %c16, %c1, %c8]", "[%c0, %c0, %c0, %c0, %c0]"
        whole, part = (f"!pto.{each}tensor_view<2x1x16x1x8xf32>" for each in ("", "partition_"))
        for name in "ab":
            lines += [
                f"%{name}1 = pto.make_tensor_view %{name}, shape = {shape}, strides = [%c128, %c128, %c8, %c8, %c1] {mark} : {whole}",
                f"%{name}2 = pto.partition_view %{name}1, offsets = {zeros}, sizes = {shape} : {whole} -> {part}",
            ]
        lines += [
            f"%t = pto.alloc_tile : {tile}",
            f"pto.tload ins(%a2 : {part}) outs(%t : {tile}) {mark}",
            f"pto.tstore ins(%t : {tile}) outs(%b2 : {part}) {mark}",
        ]
        body = block("func.func @k(%a: !pto.ptr<f32>, %b: !pto.ptr<f32>) {", *lines, "return")
        return module(body, attributes=f'pto.backend = "{backend}", pto.target_arch = "a5"')

    stages = {"a": copy(""), "b": copy("{layout = #pto.layout<nd>, pto.inferred_layout = true}")}
    assert bisect(tmp_path, stages, *arrays()[::2]).verdict_code == code


def test_many_small_passes_over_a_large_module_are_refused(tmp_path, monkeypatch):
    whole = module(function(), *(function(f"f{n}", marks="") for n in range(9)))
    monkeypatch.setattr("npusim.isa.pto.syntax.stages.MAX_REBUILT_BYTES", 5 * len(whole))
    passes = [(f"pass{n}", function(extra=scaled(1.0) * (n % 2))) for n in range(6)]
    assert bisect(tmp_path, dict([("first", whole), *passes[:3]])).verdict_code == 0
    with pytest.raises(npusim.LimitError, match="each as a whole module"):
        bisect(tmp_path, dict([("first", whole), *passes]))


def test_a_races_hint_has_the_lines_of_the_dump(tmp_path):
    racy = module(without(SYNCED, "<PIPE_MTE3>"))
    stages = ("first", module(function())), "other text\n" * 100, ("pto-insert-sync", racy)
    race = npusim.bisect(write(tmp_path, *stages), *arrays(), check=False).findings[0]
    store = race.locations[0]
    assert "pto.tstore" in line_at(store)
    assert race.hint.endswith((f"before line {store.line}", f"after line {store.line - 1}"))
