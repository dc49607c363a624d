import json
import re
from pathlib import Path
from xml.etree import ElementTree

import ml_dtypes
import numpy as np
import pytest

from npusim.analysis.compare import compare
from npusim.api.arrays import make_value
from npusim.cli.main import COMMANDS
from tests.support import EXAMPLES, add_kernel

ARGS = ["--arg", "x.npy", "--arg", "y.bin", "--arg", "zeros:8x64xf32"]


@pytest.fixture
def want(cli):
    x, y = np.random.default_rng(0).random((2, 8, 64), np.float32)
    Path("add.pto").write_text(add_kernel())
    np.save("x.npy", x)
    y.tofile("y.bin")
    np.save("want.npy", x + y)
    return x + y


def test_outputs_are_saved_and_compared(cli, want):
    code, *_ = cli(
        "run", "add.pto", *ARGS, "--out", "2=z.npy", "--out", "z_gm=z.bin", "--golden", "2=want.npy"
    )
    assert code == 0
    assert (np.load("z.npy") == want).all()
    assert Path("z.bin").read_bytes() == want.tobytes()


@pytest.mark.parametrize("golden", ["bad.npy", "bad.bin"])
def test_a_mismatch_shows_the_first_and_the_worst(cli, want, golden):
    want[1, 2] += 0.5
    want[7, 9] += 3
    np.save("bad.npy", want)
    want.tofile("bad.bin")
    code, out, _ = cli("run", "add.pto", *ARGS, "--golden", f"2={golden}")
    rows = {line.split()[0]: line for line in out.splitlines() if line.strip()}
    assert code == 1
    assert "2 of 512" in out
    assert "[1, 2]" in rows["first"]
    assert "[7, 9]" in rows["worst"]
    assert cli("run", "add.pto", *ARGS, "--golden", f"2={golden}", "--atol", 4).code == 0


def test_mismatches_are_found_all_through_a_large_output():
    want = np.zeros((3, 1 << 20), np.float16)
    got = want.copy()
    got[0, 5], got[1, 6], got[2, 7] = 9, np.nan, 1
    finding = compare("c", got, want, 0, 0)
    assert finding.message.startswith("3 of")
    assert [row[1] for row in finding.tables[0].rows] == ["[0, 5]", "[1, 6]", "[2, 7]", "[1, 6]"]


def test_an_elf_is_filled_and_dumped_by_symbol(cli):
    a, b = np.random.default_rng(0).integers(-3, 3, (2, 128, 128)).astype(np.float16)
    np.save("a.npy", a)
    np.save("b.npy", b)
    np.save("c.npy", a.astype(np.float32) @ b.astype(np.float32))
    words = [
        "--mem",
        "a=a.npy",
        "--mem",
        "b=b.npy",
        "--golden",
        "c=c.npy",
        "--dump",
        "a:128x128xf16=back.npy",
    ]
    assert cli("run", EXAMPLES / "linx/matmul.elf", *words).code == 0
    assert (np.load("back.npy") == a).all()


def test_json_to_stdout_is_only_json(cli, want):
    document = json.loads(cli("run", "add.pto", "--timing", "--json", "-", "--github").out)
    assert (document["version"], document["status"]) == (1, "ok")
    assert document["cycles"] > document["launch_cycles"]
    failure = json.loads(cli("run", "absent.pto", "--json", "-").out)
    assert (failure["status"], failure["findings"][0]["kind"]) == ("error", "input")


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["absent.pto"], 2, "cannot read absent.pto"),
        (["."], 2, "cannot read ."),
        (["x.npy"], 2, "is not an ELF"),
        (["add.pto", "--arg", "1"], 2, "kernel(%x_gm: ptr<f32, gm>"),
        (["add.pto", "--arg", "zero:8xf32"], 2, "did you mean 'zeros'"),
        (["add.pto", "--arg", "zeros:8x8"], 2, "shape and type"),
        (["add.pto", "--arg", "zeros:999999x999999xf32"], 4, "limit"),
        (["add.pto", "--arg", "y.bin:3xf32"], 2, "2048 bytes"),
        (["add.pto", "--target", "a4"], 2, "no machine preset"),
        (["add.pto", "--target", "linx-2026-08"], 2, "cannot run on"),
        (["add.pto", "--set", "core=2"], 2, "did you mean 'cores'"),
        (["add.pto", "--blocks", "0"], 2, "at least 1"),
        (["add.pto", *ARGS, "--out", "2=x.npy"], 2, "will not be overwritten"),
        (["add.pto", "--json", "add.pto"], 2, "will not be overwritten"),
        (["add.pto", "--json", "no/such.json"], 2, "folder does not exist"),
        (["add.pto", *ARGS, "--out", "w=z.npy"], 2, "no argument 'w'"),
        (["add.pto", *ARGS, "--golden", "2=zeros:4xf32"], 2, "its golden 4 x float32"),
        (["add.pto", "--no-values", "--out", "2=z.npy"], 2, "cycles-only"),
        (["add.pto", "--json", "x" * 300], 2, "too long"),
        (["add.pto", "--target", "x" * 300], 2, "too long"),
        (["add.pto", "--arg", ""], 2, "is empty"),
        (["add.pto", "--arg", "fill:300:4xu8"], 2, "not a value of u"),
        (["add.pto", "--arg", "fill:1.5:4xi32"], 2, "not a value of i32"),
        (["add.pto", "--arg", "all.npz"], 2, "archive"),
        (["add.pto", "--rtol", "nan"], 2, "at least 0"),
        (["add.pto", "--mem", "x=x.npy"], 2, "only for an ELF"),
        (["add.pto", "--set", "clock_mhz=1e-320"], 2, "at least 1e-09"),
    ],
)
def test_bad_usage_gets_one_message_and_writes_nothing(cli, want, words, code, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    output = cli("run", *words)
    assert (output.code, output.out, output.err.count("error[")) == (code, "", 1)
    assert message in output.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("words", "hint"), [(["rnu"], "'run'"), (["run", "k.pto", "--timng"], "'--timing'")]
)
def test_a_misspelt_command_or_option_gets_a_suggestion(cli, words, hint):
    code, _, err = cli(*words)
    assert (code, f"did you mean {hint}" in err) == (2, True)


def test_an_array_of_another_width_is_pointed_out(cli, want):
    np.save("x.npy", want.astype(np.float64))
    code, out, _ = cli("run", "add.pto", *ARGS)
    assert (code, "%x_gm holds f32, and was given an array of float64" in out) == (0, True)
    assert cli("run", "add.pto", *ARGS, "--strict").code == 1


def test_a_deadlock_exits_3_and_saves_no_output(cli):
    code, out, _ = cli(
        "run", EXAMPLES / "linx/rmsnorm_dynamic.elf", "--timing", "--dump", "y=y.bin"
    )
    assert (code, "Block ROB" in out, Path("y.bin").exists()) == (3, True, False)


def test_kernel_text_cannot_steer_the_terminal(cli):
    Path("evil.pto").write_text("func.func @k() {\n pto.nope // [bold red]x[/] \x1b[2J\n return\n}")
    code, _, err = cli("run", "evil.pto")
    assert (code, "[bold red]x[/]" in err, "\x1b" in err) == (4, True, False)


@pytest.mark.parametrize(
    ("spec", "want"),
    [
        ("-1e-3", -0.001),
        ("0x10", 16),
        ("007", 7),
        ("ones:2xbf16", np.ones(2, ml_dtypes.bfloat16)),
        ("Fill:2.5:1X2xFP16", np.full((1, 2), 2.5, np.float16)),
        ("arange:2x2xuint8", np.arange(4, dtype=np.uint8).reshape(2, 2)),
    ],
)
def test_specs(spec, want):
    np.testing.assert_array_equal(make_value(spec, Path()), want, strict=True)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_shows_an_example(cli, command):
    code, out, _ = cli(command, "--help")
    assert code == 0
    assert f"example:\n  npusim {command} " in out


def test_a_mistake_is_not_buried_under_the_options(cli):
    assert cli("run").err.splitlines()[0] == "usage: npusim run kernel [options]"


def failures_in(report):
    cases = ElementTree.parse(report).iter("testcase")
    return [[each.get("type") for each in case.iter("failure")] for case in cases]


def test_check_goes_on_past_a_file_that_it_cannot_read(cli):
    kernels = ["missing.pto", EXAMPLES / "pto/gemm.pto", EXAMPLES / "bugs/hang.pto"]
    assert cli("check", *kernels, "--junit", "r.xml").code == 2
    assert cli("check", *kernels, "--junit", "r.xml", "--strict").code == 1
    assert failures_in("r.xml") == [["input"], [], ["leftover-flag"]]


@pytest.mark.parametrize(
    ("flags", "want"),
    [([], []), (["--timing"], ["deadlock"]), (["--timing", "--suppress", "deadlock"], ["exit"])],
)
def test_a_junit_report_fails_whenever_the_run_does(cli, flags, want):
    code = cli("run", EXAMPLES / "bugs/hang.pto", "--junit", "r.xml", *flags).code
    assert (code, failures_in("r.xml")) == (3 * len(want), [want])


def test_a_sweep_over_a_bad_value_is_bad_input(cli):
    assert cli("sweep", EXAMPLES / "pto/vector_add.pto", "--vary", "cores=1,x").code == 2


LONE_WAIT = "func.func @k() { pto.barrier <PIPE_V> pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>] return }"
UNAWAITED_COPY = ["zeros:4096xi8", "ones:4096xi8", "sdma:template", "4096"]


@pytest.mark.parametrize(
    "words",
    [
        ["wait.pto"],
        [EXAMPLES / "pto/sdma_copy.pto", *[f"--arg={spec}" for spec in UNAWAITED_COPY]],
    ],
)
def test_no_unit_is_busy_for_longer_than_the_run(cli, words):
    Path("wait.pto").write_text(LONE_WAIT)
    shares = re.findall(r"([\d.]+)% ", cli("run", *words, "--timing").out)
    assert 0 < max(map(float, shares)) <= 100


def test_a_misspelt_spread_is_named(cli):
    output = cli("run", EXAMPLES / "pto/vector_add.pto", "--arg", "ones:2x8xf32@rank")
    assert (output.code, "cannot read '@rank'" in output.err) == (2, True)


def test_a_misspelt_kind_gets_a_suggestion(cli):
    race = ["run", EXAMPLES / "bugs/race.pto", "--sanitize", "--suppress"]
    assert cli(*race, "RACE").code == 0
    output = cli(*race, "rase")
    assert (output.code, "did you mean 'race'" in output.err) == (2, True)
