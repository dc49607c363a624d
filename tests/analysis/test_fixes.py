"""A race carries the sync that it lacks, as data and in words."""

import json
import re

import pytest

import npusim
from npusim.base.finding import MissingBarrier, MissingFlag
from npusim.report.result_json import read_result, result_document, write_json
from tests.pto.sync.kernels import Sketch
from tests.repair.kernels import following, sync_faults
from tests.support import EXAMPLES, load_text

TWO_PIPES = "load a x 0  // first\nadd b a a  // second"
ONE_PIPE = "fill a  // first\nadd b a a  // second"


def races(sketch, **options):
    return [finding for finding in sketch.problems(**options) if finding.kind == "race"]


def using_ids(events):
    return "".join(f"set MTE2 V {event}\nwait MTE2 V {event}\n" for event in events)


def test_a_race_between_pipes_lacks_a_flag():
    sketch = Sketch(TWO_PIPES)
    (race,) = races(sketch)
    fix, (first, second) = race.fix, sketch.marked("first", "second")
    assert isinstance(fix, MissingFlag)
    assert (fix.source, fix.target, fix.after.line, fix.before.line) == ("MTE2", "V", first, second)
    assert not fix.crosses_iterations
    assert race.hint == (
        f"put pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>] after line {first}, "
        f"and its pto.wait_flag before line {second}"
    )


def test_inserting_the_flag_mends_the_race():
    sketch = Sketch(TWO_PIPES)
    fix, text = races(sketch)[0].fix, sketch.text.split("\n")
    flag = f"[<PIPE_{fix.source}>, <PIPE_{fix.target}>, <EVENT_ID0>]"
    text.insert(fix.before.line - 1, f"pto.wait_flag{flag}")
    text.insert(fix.after.line, f"pto.set_flag{flag}")
    assert not load_text("\n".join(text)).run(*sketch.args, sanitize=True).findings


def test_a_flag_that_crosses_iterations():
    sketch = Sketch("repeat 2 {\nload a x 0  // load\nflag MTE2 MTE3\nstore a y %i  // store\n}")
    (race,) = [each for each in races(sketch) if each.severity == "error"]
    assert [race.fix.after.line, race.fix.before.line] == sketch.marked("store", "load")
    assert race.fix.crosses_iterations
    assert "also set it before the loop" in race.hint


def test_a_race_on_one_pipe_lacks_a_barrier():
    sketch = Sketch(ONE_PIPE, "a3")
    (race,) = races(sketch)
    fix, (first, second) = race.fix, sketch.marked("first", "second")
    assert isinstance(fix, MissingBarrier)
    assert (fix.pipe, fix.after.line, fix.before.line) == ("V", first, second)
    assert race.hint == f"put pto.barrier <PIPE_V> before line {second}"


def test_a_race_between_cores_has_advice_only():
    (race,) = races(Sketch("fill a\nbarrier ALL\nstore a y 0"), blocks=2)
    assert race.fix is None
    assert "pto.syncall" in race.hint


@pytest.mark.parametrize("free", [3, 7])
def test_the_hint_names_an_event_id_that_is_free(free):
    (race,) = races(Sketch(using_ids(set(range(8)) - {free}) + TWO_PIPES))
    assert f"<EVENT_ID{free}>" in race.hint


def test_the_hint_invents_no_ninth_event_id():
    (race,) = races(Sketch(using_ids(range(8)) + TWO_PIPES))
    assert "EVENT_ID0" in race.hint  # It is down again by then.


@pytest.mark.parametrize(("body", "kind"), [(TWO_PIPES, "flag"), (ONE_PIPE, "barrier")])
def test_a_fix_is_saved_as_json_and_is_optional_there(body, kind, tmp_path):
    result, path = Sketch(body, "a3").run(sanitize=True), tmp_path / "result.json"
    document = result_document(result)
    write_json(path, document)
    assert json.loads(path.read_text())["findings"][0]["fix"]["kind"] == kind
    assert read_result(path).findings == result.findings

    document["findings"][0]["fix"]["kind"] = "prayer"
    write_json(path, document)
    with pytest.raises(npusim.InputError, match="'prayer' is not a known kind"):
        read_result(path)

    del document["findings"][0]["fix"]
    write_json(path, document)
    assert read_result(path).findings[0].fix is None


def test_a_wait_is_not_put_into_a_loop_that_its_set_is_outside():
    sketch = Sketch("load a x 0  // load\nrepeat 2 {  // loop\nadd b a a\n}")
    (race,) = races(sketch)
    assert [race.fix.after.line, race.fix.before.line] == sketch.marked("load", "loop")
    assert not sync_faults(load_text(following(sketch.text, [race])), sketch.args)


def test_races_that_one_edit_cures_are_one_finding(tmp_path):
    sketch = Sketch("load a x 0\nload b x 1\nadd c a b\nadd c a c")
    result = sketch.run(sanitize=True)
    (race,) = result.errors
    assert race.message.endswith("the same edit cures 2 more races")
    assert len(race.also_cured) == 2
    write_json(tmp_path / "result.json", result_document(result))
    assert read_result(tmp_path / "result.json").errors == [race]


def test_hints_that_overlap_have_ids_of_their_own():
    sketch = Sketch("load a x 0\nload b x 1\nadd c a a\nadd c b c")
    found = races(sketch)
    assert len({race.fix.insertions[0].text for race in found}) == 2
    assert not sync_faults(load_text(following(sketch.text, found)), sketch.args)


def test_hints_cover_both_directions_though_one_pipe_runs_far_ahead():
    kernel = npusim.load(EXAMPLES / "bugs/unsynced.pto")
    args = kernel.default_arguments({"rows": 128})
    found = kernel.run(*args, sanitize=True, sync="explicit", check=False).errors
    assert len(found) == 4
    assert not sync_faults(load_text(following(kernel.source.decode(), found)), args)


def test_hints_name_the_op_where_a_line_holds_several():
    text = (EXAMPLES / "bugs/unsynced.pto").read_text()
    text = re.sub(r"\n +(pto.texp|pto.tstore|}\n +return)", r" \1", text)
    kernel = load_text(text)
    args = kernel.default_arguments({"rows": 64})
    found = kernel.run(*args, sanitize=True, sync="explicit", check=False).errors
    assert "after pto.tload, at column" in found[0].hint
    assert not sync_faults(load_text(following(text, found)), args)


def test_without_a_plan_the_hint_still_cannot_hang(monkeypatch):
    monkeypatch.setattr("npusim.ordering.outline.MAX_ITEMS", 1)
    sketch = Sketch("load a x 0\nrepeat 2 {\nadd b a a\n}")
    (race,) = races(sketch)
    assert "and then its pto.wait_flag" in race.hint
    assert not sync_faults(load_text(following(sketch.text, [race])), sketch.args)
