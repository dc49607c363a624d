"""`npusim diff OLD.pto NEW.pto`."""

import json

import numpy as np
import pytest

import npusim
from tests.compiler.dumps import arrays, block, function, module, scaled, without
from tests.support import EXAMPLES, line_of

APART = (0, 2048, 4096)
SYNCED = module(function(sync=True, at=APART))
RACY = without(SYNCED, "<PIPE_MTE3>")


def diff(old, new, *args, **options):
    kernels = npusim.loads(old, name="old.pto"), npusim.loads(new, name="new.pto")
    return npusim.diff_kernels(*kernels, *args or arrays(), check=False, **options)


def stores(*values, name="k", parameters=""):
    """A kernel that stores each (value, index) in turn."""
    lines = []
    for n, (value, index) in enumerate(values):
        lines += [
            f"%v{n} = arith.constant {value} : i32",
            f"%i{n} = arith.constant {index} : index",
        ]
        lines += [f"pto.store_scalar %v{n}, %p[%i{n}] : !pto.ptr<i32>, i32"]
    return module(block(f"func.func @{name}(%p: !pto.ptr<i32>{parameters}) {{", *lines, "return"))


def test_a_right_lowering_passes_and_its_cycles_are_compared():
    outcome = diff(module(function()), SYNCED)
    assert outcome.verdict_code == 0
    (cycles,) = (each for each in outcome.findings if each.kind == "cycles")
    assert cycles.message.startswith(f"{outcome.old.cycles:,} -> {outcome.new.cycles:,} cycles")


@pytest.mark.parametrize("step", [1, 2], ids=["dense", "strided"])
def test_the_last_writer_of_the_first_differing_element_is_named_in_each(step):
    old, new = stores((5, 1), (6, 3), (7, 5)), stores((6, 3), (9, 5), (8, 3), (5, 1), name="other")
    out = np.zeros((2, 4 * step), np.int32)[:, ::step]
    first = diff(old, new, out).findings[0]
    assert "2 of 8 elements of %p differ" in first.message
    assert "the first, %p[0, 3], is written by pto.store_scalar" in first.message
    assert [(where.path, where.line) for where in first.locations] == [
        ("new.pto", line_of(new, "store_scalar %v2")),
        ("old.pto", line_of(old, "store_scalar %v1")),
    ]
    assert not out.any()


def test_an_element_that_one_kernel_leaves_alone():
    first = diff(stores((5, 1), (6, 2)), stores((5, 1)), np.zeros(4, np.int32)).findings[0]
    assert "%p[2], is never written in new.pto, and written by" in first.message


def test_a_pattern_in_the_differences_is_named():
    first = diff(module(function()), module(function(extra=scaled(2.0)))).findings[0]
    assert "they are the old result times 2" in first.message


def test_findings_say_whose_they_are():
    def races(old, new):
        outcome = diff(old, new)
        race = next(each for each in outcome.findings if each.kind == "race")
        return outcome.verdict_code, race.severity, race.message.partition(":")[0]

    assert races(SYNCED, RACY) == (1, "error", "only in new.pto")
    assert races(RACY, RACY) == (1, "error", "in both kernels")
    assert races(RACY, SYNCED) == (0, "warning", "only in old.pto")
    assert diff(SYNCED, without(SYNCED, "set_flag[<PIPE_V>")).verdict_code == 3


def test_an_old_kernel_that_faults_vouches_for_nothing():
    outcome = diff(stores((5, 9)), stores((5, 1)), np.zeros(4, np.int32))
    assert outcome.verdict_code == 1
    assert "no values were compared" in outcome.findings[0].message


def test_a_slowdown_fails_only_over_a_threshold_that_is_given():
    slow = module(function(sync=True, at=APART, extra=[*scaled(1.0), *scaled(1.0)[1:] * 30]))
    assert [diff(SYNCED, slow, threshold=each).verdict_code for each in (None, 500, 1)] == [0, 0, 1]


def test_a_lowered_kernel_gets_pyptos_block_numbers_back():
    lines = [
        "%i = arith.index_cast %n : i32 to index",
        "pto.store_scalar %n, %p[%i] : !pto.ptr<i32>, i32",
    ]
    text = module(block("func.func @k(%p: !pto.ptr<i32>, %n: i32) {", *lines, "return"))
    source, lowered = (text.replace("%n", name) for name in ("%__pypto_spmd_block_idx", "%arg1"))
    kernel = npusim.loads(lowered)
    out = np.zeros(4, np.int32)
    outcome = npusim.diff_kernels(npusim.loads(source), kernel, out, blocks=4, sanitize=False)
    assert outcome.verdict_code == 0
    with pytest.raises(npusim.InputError, match="takes 2 arguments"):
        kernel.run(out)  # the caller's kernel is as it was


def test_the_command(tmp_path, cli):
    (tmp_path / "a.pto").write_text(function())
    (tmp_path / "b.pto").write_text(
        module(function(op="tadd"), attributes='pto.target_arch = "a3"')
    )
    code, out, _ = cli("diff", "a.pto", "b.pto", "--json", "-")
    document = json.loads(out)
    assert (code, document["version"], document["status"]) == (1, 1, "failed")
    assert (document["old"]["machine"], document["new"]["machine"]) == ("a3", "a3")
    assert (
        "values hardly checked"
        in cli("diff", "a.pto", "b.pto", *["--arg", "zeros:8x64xf32"] * 3).out
    )
    assert "compared with itself" in cli("diff", "a.pto", "./a.pto").out
    for words in (["b.pto", "--json", "b.pto"], ["r.json"], [EXAMPLES / "linx/matmul.elf"]):
        assert cli("diff", "a.pto", *words).code == 2


def test_what_the_caller_put_on_chip_counts_as_written(cli, tmp_path):
    old, new = (without(module(function(op=op, at=APART)), "tload") for op in ("tadd", "tsub"))
    (folder := tmp_path / "stages").mkdir()
    for name, text in {"1_old.pto": old, "2_new.pto": new}.items():
        (folder / name).write_text(text)
    files, filled = sorted(folder.iterdir()), ("--mem", "ub=random:16x64xf32")
    assert cli("diff", *files, *filled).code == 1
    assert "the first bad pass is new" in cli("bisect", folder, *filled).out
    assert cli("run", files[0], "--sanitize", "--strict", *filled).code == 0
    half = cli("run", files[0], "--sanitize", "--mem", "ub=random:8x64xf32").out
    assert "bytes of %1 that nothing has written" in half
    assert "bytes of %0 that" not in half


def test_the_headline_says_that_undefined_elements_were_left_out(cli, tmp_path):
    for name, op in {"old.pto": "tadd", "new.pto": "tmul"}.items():
        (tmp_path / name).write_text(without(module(function(op=op, at=APART)), "tload ins(%arg1"))
    done = cli("diff", tmp_path / "old.pto", tmp_path / "new.pto")
    assert done.code == 0
    assert "some values not compared" in " ".join(done.out.split())


@pytest.mark.parametrize("dtype", [np.uint16, np.uint32])
def test_unsigned_integers_must_be_equal_too(dtype):
    old, new = (stores((value, 1)) for value in (0x3F803F80, 0x3F803F81))
    first = diff(old, new, np.zeros(4, dtype)).findings[0]
    assert (first.severity, first.message[:18]) == ("error", "1 of 4 elements of")
    assert "rtol" not in first.message


def test_a_floats_bits_are_compared_as_floats():
    old, new = (module(function(extra=scaled(factor))) for factor in (1.0, 1.000001))
    outcome = diff(old, new, *(each.view(np.uint32) for each in arrays()))
    assert (outcome.verdict_code, outcome.findings[0].severity) == (0, "note")


def test_two_elfs_name_the_block_that_wrote_a_symbol(cli, tmp_path):
    old, new = EXAMPLES / "linx/softmax_simt.elf", tmp_path / "new.elf"
    (source := tmp_path / "new.s").write_text(
        old.with_suffix(".s").read_text().replace("fdiv", "fmul")
    )
    assert cli("asm", source, "-o", new).code == 0
    assert "--mem y=" in cli("diff", old, new).out
    outcome = npusim.diff_kernels(old, new, memory={"y": np.zeros(256, np.float32)}, check=False)
    assert outcome.findings[0].message.count("written by TSTORE at 0x") == 2
