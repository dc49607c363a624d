import csv
import json
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from npusim import Finding, Location
from npusim.report.files import replacing
from npusim.report.github import annotations
from npusim.report.junit import Case, write_junit
from npusim.report.result_json import read_result, result_document, write_json
from npusim.report.tables import write_csv
from tests.support import EXAMPLES, add_kernel, load_text


def rows_of(name):
    return list(csv.DictReader(Path(name).read_text().splitlines()))


def test_a_result_survives_json(tmp_path):
    arrays = np.zeros((3, 8, 64), np.float32)
    result = load_text(add_kernel(flags=False)).run(
        *arrays, sanitize=True, trace=True, explain=True, check=False
    )
    write_json(tmp_path / "r.json", result_document(result))
    assert read_result(tmp_path / "r.json") == result


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def fail():
        with replacing(tmp_path / "out") as file:
            file.write("half")
            raise KeyboardInterrupt

    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        fail()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def slice_under(events, flow):
    """The innermost slice at one end of an arrow, which is the one that Perfetto ties it to."""
    around = [
        each
        for each in events
        if each["ph"] == "X"
        and each["tid"] == flow["tid"]
        and each["ts"] <= flow["ts"] < round(each["ts"] + each["dur"], 3)
    ]
    return min(around, key=lambda each: each["dur"]), max(around, key=lambda each: each["dur"])


@pytest.mark.parametrize("kernel", ["vector_add", "gemm", "flash_attention"])
def test_arrows_go_from_a_set_to_the_wait_that_it_released(cli, kernel):
    cli("run", EXAMPLES / f"pto/{kernel}.pto", "--trace", "t.json")
    events = json.loads(Path("t.json").read_text())["traceEvents"]
    tails, heads = ({e["id"]: e for e in events if e["ph"] == phase} for phase in "sf")
    flags = 0
    for number, tail in tails.items():
        (first, source), (second, sink) = (slice_under(events, e) for e in (tail, heads[number]))
        assert first["ts"] <= second["ts"]  # or else Perfetto turns the arrow round
        if "set_flag" in source["name"]:
            flags += 1
            assert "wait_flag" in sink["name"]
            assert sink["args"]["detail"] == source["args"]["detail"]
    assert flags == sum("wait_flag" in event["name"] for event in events) > 0


def test_msprof_tables_have_its_pipes_and_decimal_addresses(cli):
    cli("run", EXAMPLES / "pto/flash_attention.pto", "--msprof", "a")
    rows = rows_of("a_instr_exe.csv")
    pipes = {"MTE1", "MTE2", "MTE3", "VECTOR", "CUBE", "FIXP"}
    assert {row["pipe"] for row in rows} - {"SCALAR"} == pipes
    assert all(row["detail"].endswith(f":{int(row['addr'])}") for row in rows)
    cli("run", EXAMPLES / "linx/matmul.elf", "--msprof", "b")
    assert all(hex(int(row["addr"])) in row["detail"] for row in rows_of("b_instr_exe.csv"))


def test_the_trace_has_every_op_on_lanes_that_never_overlap(cli):
    Path("add.pto").write_text(add_kernel(repeats=3))
    assert cli("run", "add.pto", "--blocks", 2, "--trace", "t.json").code == 0
    events = json.loads(Path("t.json").read_text())["traceEvents"]
    lanes = defaultdict(list)
    for event in events:
        if event["ph"] == "X" and event["name"] != "released":
            lanes[event["pid"], event["tid"]].append(event)
    assert sum(event["name"] == "pto.tadd" for event in events) == 6
    assert all(
        a["ts"] + a["dur"] <= b["ts"] + 1e-9 for lane in lanes.values() for a, b in pairwise(lane)
    )
    tails, heads = ({e["id"]: e["ts"] for e in events if e["ph"] == phase} for phase in "sf")
    assert len(tails) == len(heads) == 4
    assert all(tails[flow] <= heads[flow] for flow in tails)


def test_msprof_tables_count_calls(cli):
    Path("add.pto").write_text(add_kernel(repeats=3))
    cli("run", "add.pto", "--msprof", "core0")
    add = next(row for row in rows_of("core0_instr_exe.csv") if row["instr"] == "pto.tadd")
    line = next(row for row in rows_of("core0_code_exe.csv") if row["code"] == add["detail"])
    assert list(add) == [
        "instr",
        "addr",
        "pipe",
        "call_count",
        "cycles",
        "running_time(us)",
        "detail",
    ]
    assert (add["call_count"], line["call_count"], line["cycles"]) == ("3", "3", add["cycles"])


def test_saved_results_show_where_cycles_moved(cli):
    for name, repeats in (("old", 10), ("new", 200)):
        Path("add.pto").write_text("\n" * repeats + add_kernel(repeats=repeats))
        cli("run", "add.pto", "--timing", "--json", f"{name}.json")
    code, out, _ = cli("diff", "old.json", "new.json")
    assert (code, "pto.tadd #1 on vector V" in out) == (1, True)
    assert cli("diff", "old.json", "new.json", "--threshold", 5000).code == 0
    assert cli("diff", "new.json", "old.json").code == 0
    Path("new.json").write_text('{"version": 1, "cycles": "many"}')
    assert cli("diff", "old.json", "new.json").code == 2


def test_kernel_text_stays_text_in_xml_csv_and_annotations(tmp_path):
    nasty = "=1+1 </failure>\x00\n::error::%"
    finding = Finding("race", "error", nasty, (Location(path="a,b.pto", line=3),))
    write_junit(tmp_path / "j.xml", "suite", [Case(nasty, [finding]), Case("fine", [])])
    suite = ElementTree.parse(tmp_path / "j.xml").getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    write_csv(tmp_path / "t.csv", ["text", "number"], [["=1+1", -2]])
    assert rows_of(tmp_path / "t.csv") == [{"text": "'=1+1", "number": "-2"}]
    (line,) = annotations([finding])
    assert line.startswith("::error title=npusim race,file=a%2Cb.pto,line=3::")
    assert "\n" not in line


@pytest.mark.parametrize("kernel", ["pto/softmax.pto", "linx/matmul.elf"])
def test_a_timeline_has_a_limit_and_a_trace_has_none(cli, monkeypatch, kernel):
    monkeypatch.setattr("npusim.analysis.timeline.MAX_SPANS", 10)
    output = cli("run", EXAMPLES / kernel, "--report", "r.html")
    assert output.code == 4
    assert all("limit of 10 ops" in text for text in (output.err, Path("r.html").read_text()))
    assert cli("run", EXAMPLES / kernel, "--trace", "t.json").code == 0
