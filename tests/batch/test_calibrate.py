import json
from pathlib import Path

import numpy as np
import pytest

import npusim
from npusim.batch.calibrate import fit
from npusim.batch.measurements import read_measurements
from npusim.machines import load_machine
from tests.support import add_kernel


def read(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "m.csv"
    path.write_bytes(text.encode(encoding))
    rows = read_measurements(path)
    return [(r.job.kernel, r.job.args, r.job.options["blocks"], r.cycles) for r in rows]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "kernel,arguments,blocks,cycles\nk.pto,x.npy 3,2,1234567\n",
        'Kernel, Args, BLOCKS, Cycles\r\n\r\n,,,\r\nk.pto, x.npy 3, 2.0, "1,234,567"\r\n',
        "sep=;\nMy runs;;;\ncycles;kernel;notes;arguments;blocks;\n1.234.567,0;k.pto;a,b;x.npy 3;2;",
        "# 测量\nkernel\targuments\tblocks\tcycles\nk.pto\tx.npy 3\t2\t1\u00a0234\u00a0567",
        "kernel;arguments;blocks;cycles\nk.pto;x.npy 3;2;1,234567E+06",
    ],
)
def test_spreadsheets_read_alike(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding) == [("k.pto", ["x.npy", "3"], 2, 1234567)]


@pytest.mark.parametrize(
    ("title", "kernel", "encoding"), [("测量", "加法.pto", "gbk"), ("Durée ", "k.pto", "cp1252")]
)
def test_a_spreadsheet_in_a_local_code_page_is_read(tmp_path, title, kernel, encoding):
    text = f"{title}\nkernel;cycles;time, us\n{kernel};5;2,5"
    assert read(tmp_path, text, encoding) == [(kernel, [], 1, 5)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kernel,cylces\nk,1", "m.csv:1.*did you mean 'cycles'"),
        ("kernel,cycles,bloks\nk,1,2", "did you mean 'blocks'"),
        ("kernel,notes\nk,1", "no column named 'cycles'"),
        ("kernel,cycles,Cycles\nk,1,1", "two columns"),
        ("kernel,cycles\nk,1,234", "m.csv:2.*more cells"),
        ("kernel,cycles\nk,1.234", "thousands or a fraction"),
        ("kernel,cycles\n\nk,nan", "m.csv:3.*above 0"),
        ("kernel,cycles\n,5", "no kernel"),
        ("", "no header"),
    ],
)
def test_bad_files_get_one_message(tmp_path, text, message):
    with pytest.raises(npusim.InputError, match=message):
        read(tmp_path, text)


def test_the_fit_picks_the_figures_that_are_off():
    machine, sizes = load_machine("a3"), np.array([1, 3, 10, 30, 100, 300]) * 1024

    def predictor(settings):
        figures = machine.changed(settings).section("transfer.gm_ub")
        return figures["latency"] + sizes / figures["bytes"]

    truth = {"transfer.gm_ub.latency": 400, "transfer.gm_ub.bytes": 70}
    assert fit(machine, predictor, predictor(truth)) == pytest.approx(truth, rel=0.01)


@pytest.mark.parametrize(
    ("key", "value"),
    [("gm.split_cost", 0.4), ("gm.first_touch_cycles", 600), ("repeat.read_write_cycles", 3)],
)
def test_the_fit_can_pick_the_figures_of_memory_and_banks(key, value):
    machine, weights = load_machine("a3"), np.array([0, 1, 3, 10])

    def predictor(settings):
        return 10 + weights * machine.changed(settings)[key] / machine[key]

    assert fit(machine, predictor, predictor({key: value})) == pytest.approx({key: value}, rel=0.02)


def test_the_saved_machine_predicts_the_rows_held_out(cli):
    lines, data = ["kernel,arguments,cycles"], np.zeros((8, 64), np.float32)
    for repeats in (10, 20, 40, 80):
        Path(f"{repeats}.pto").write_text(add_kernel(repeats=repeats))
        card = npusim.load(f"{repeats}.pto", settings={"repeat.two_input_cycles": 9})
        cycles = card.run(data, data.copy(), data.copy(), timing=True).cycles
        lines.append(f"{repeats}.pto,{'zeros:8x64xf32 ' * 3},{cycles}")
    Path("m.csv").write_text("\n".join(lines))
    words = ["calibrate", "m.csv", "--fit", "repeat.two_input_cycles", "--json", "-"]
    code, out, _ = cli(*words, "--out", "card.toml")
    held_out = json.loads(out)["errors"][1]
    assert code == 0
    assert held_out["after"] < 0.005 < held_out["before"]
    assert load_machine("card.toml")["repeat.two_input_cycles"] == pytest.approx(9, rel=0.02)
    assert cli(*words, "--out", "m.csv").code == 2
    assert "did you mean 'gm.bytes'" in cli("calibrate", "m.csv", "--fit", "gm.byte").err
