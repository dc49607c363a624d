"""`npusim sync` and the user's file."""

import json
from pathlib import Path

import pytest

import npusim
from tests.pto.sync.kernels import Sketch
from tests.support import EXAMPLES

HANG = (EXAMPLES / "bugs/hang.pto").read_text()
MENDED = HANG.replace("<PIPE_MTE2>, <EVENT_ID1>]", "<PIPE_MTE2>, <EVENT_ID0>]")
SET, WAIT = (f"pto.{verb}_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]" for verb in ("set", "wait"))
LOAD = "pto.tload ins(%part1 : !part) outs(%a : !tile)"
ADD = "pto.tadd ins(%a, %a : !tile, !tile) outs(%b : !tile)"


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("  ", "\t").rstrip().encode("gb18030"),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode() + b"// \xff\x81\n",
    ],
)
def test_every_other_byte_is_kept(cli, saved):
    comment = "// 复制\N{NO-BREAK SPACE}\n"
    Path("in.pto").write_bytes(saved(comment + HANG))
    assert cli("sync", "in.pto", "-o", "out.pto").code == 0
    assert Path("out.pto").read_bytes() == saved(comment + MENDED)


@pytest.mark.parametrize(
    ("written", "want"),
    [
        (f"{LOAD} {ADD}", f"{LOAD} {SET} {WAIT} {ADD}"),
        (f"  {LOAD}  // in\n\n  {ADD}", f"  {LOAD}  // in\n  {SET}\n\n  {WAIT}\n  {ADD}"),
        (f"{LOAD.replace(' outs', chr(10) + ' outs')}\n{ADD}", f"{LOAD.replace(' outs', chr(10) + ' outs')}\n{SET}\n{WAIT}\n{ADD}"),
        (f"scf.if %first_block {{ {LOAD}\n{ADD} }}", f"scf.if %first_block {{ {LOAD}\n{SET}\n{WAIT}\n{ADD} }}"),
        (f"{LOAD} pto.barrier <PIPE_V> {SET} // both\n{WAIT} {ADD}", f"{LOAD} {SET} // both\n{WAIT} {ADD}"),
        (f"{LOAD}\n{SET}\n  pto.barrier\n  <PIPE_M>  // why\n{WAIT}\n{ADD}", f"{LOAD}\n{SET}\n{WAIT}\n{ADD}"),
        (f"{LOAD}\n{SET}\n{WAIT}\nscf.if %first_block {{ pto.barrier <PIPE_M> }}\n{ADD}", f"{LOAD}\n{SET}\n{WAIT}\nscf.if %first_block {{ }}\n{ADD}"),
    ],
)  # fmt: skip
def test_ops_that_share_or_span_lines(written, want):
    sketch = Sketch("load a x 0\nadd b a a")
    head, tail = sketch.text.split(f"{LOAD} // \n{ADD} // ")
    assert (
        npusim.repair_sync(npusim.loads(head + written + tail), *sketch.args).text
        == head + want + tail
    )


def test_generic_syntax_gets_generic_sync():
    sketch = Sketch("load a x 0\nadd b a a")
    text = sketch.text.replace(LOAD, '"pto.tload"(%part1, %a) : (!part, !tile) -> ()')
    text = text.replace(ADD, '"pto.tadd"(%a, %a, %b) : (!tile, !tile, !tile) -> ()')
    repair = npusim.repair_sync(npusim.loads(text), *sketch.args)
    assert [op.text.partition("(")[0] for op in repair.added] == [
        '"pto.set_flag"',
        '"pto.wait_flag"',
    ]


def test_check_writes_nothing_and_fails_until_the_kernel_is_repaired(cli):
    Path("hang.pto").write_text(HANG)
    Path("extra.pto").write_text(MENDED.replace("pto.tload", "pto.barrier <PIPE_ALL>\npto.tload"))
    Path("right.pto").write_text(MENDED)
    codes = [cli("sync", f"{name}.pto", "--check").code for name in ("hang", "extra", "right")]
    assert codes == [3, 1, 0]
    assert len(list(Path().iterdir())) == 3
    assert "file=extra.pto,line=26" in cli("sync", "extra.pto", "--check", "--github").out


def test_the_saving_is_reported_in_words_and_as_json(cli):
    text = (EXAMPLES / "pto/vector_add.pto").read_text()
    Path("slow.pto").write_text(text.replace("pto.tadd", "pto.barrier <PIPE_ALL>\n      pto.tadd"))
    code, out, _ = cli("sync", "slow.pto", "-o", "fast.pto", "--json", "edit.json")
    edit = json.loads(Path("edit.json").read_text())
    assert (code, edit["status"], Path("fast.pto").read_text()) == (0, "changed", text)
    assert [op["text"] for op in edit["removed"]] == ["pto.barrier <PIPE_ALL>"]
    assert f"that saves {edit['cycles_before'] - edit['cycles']:,}" in out
    assert "-      pto.barrier <PIPE_ALL>" in out.splitlines()


def test_a_kernel_of_barriers_alone_is_compared_with_itself_as_written():
    sketch = Sketch("load a x 0\nbarrier ALL\nbarrier V\nadd b a a")
    repair = npusim.repair_sync(sketch.load(), *sketch.args)
    assert "auto-sync" not in [each.kind for each in repair.before.findings]


def test_nothing_is_written_unless_the_proof_passes(cli):
    Path("out.pto").write_text("mine")
    code, out, _ = cli("sync", EXAMPLES / "bugs/race.pto", "-o", "out.pto", "--blocks", 2)
    assert (code, Path("out.pto").read_text()) == (1, "mine")
    assert "out.pto was not written" in out


def test_further_arguments_reach_more_lines(cli):
    kernel = EXAMPLES / "bugs/unsynced.pto"
    given = "--arg", "zeros:64x256xf32", "--arg", "zeros:64x256xf32", "--arg", 0
    assert "never ran" in cli("sync", kernel, *given).out
    assert "never ran" not in cli("sync", kernel, *given, "--also", "rows=64").out


def test_bad_requests_get_one_message(cli):
    Path("hang.pto").write_text(HANG)
    for words, message in [
        (["hang.pto", "-o", "hang.pto"], "will not be overwritten"),
        ([EXAMPLES / "linx/matmul.elf"], "has no sync"),
        (["hang.pto", "--also", "rows=3"], "no parameter 'rows'"),
    ]:
        code, _, err = cli("sync", *words)
        assert (code, message in err) == (2, True)
    with pytest.raises(npusim.InputError, match="also must be a list"):
        npusim.repair_sync("hang.pto", also=[3])
