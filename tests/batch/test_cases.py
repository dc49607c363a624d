"""What a suite's case can ask for, and that none of it passes without having been checked."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import npusim
from npusim.batch.suite_file import read_suite
from tests.linx.host.test_host import call
from tests.linx.programs import EXIT
from tests.support import EXAMPLES, add_kernel

pytestmark = pytest.mark.usefixtures("in_process")

ADD = """[defaults]
kernel = "add.pto"
args = ["ones:8x64xf32", "fill:2:8x64xf32", "zeros:8x64xf32"]
"""
COUNT = """func.func @count(%out: !pto.ptr<i32>, %trips: index, %Step: i32) attributes {pto.entry} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  %sum = scf.for %i = %c0 to %trips step %c1 iter_args(%so_far = %zero) -> (i32) {
    %next = arith.addi %so_far, %Step : i32
    scf.yield %next : i32
  }
  pto.store_scalar %sum, %out[%c0] : !pto.ptr<i32>, i32
  return
}"""


@pytest.fixture(autouse=True)
def kernels(cli):
    Path("add.pto").write_text(add_kernel())
    Path("racy.pto").write_text(add_kernel(flags=False))
    Path("leaky.pto").write_text(
        add_kernel().replace("return", "pto.set_flag[<PIPE_V>, <PIPE_S>, <EVENT_ID3>]\nreturn")
    )
    Path("count.pto").write_text(COUNT)


def run(cli, text, *words):
    Path("suite.toml").write_text(text)
    code, out, err = cli("suite", ".", "--jobs", 1, "--json", "-", *words)
    assert code in (0, 1), err
    cases = json.loads(out)["cases"]
    assert code == any(case["failures"] for case in cases)
    return cases


def failures(cli, text, *words):
    return [sorted({each["kind"] for each in case["failures"]}) for case in run(cli, text, *words)]


def cases(*bodies):
    return "".join(f"[[case]]\nname = '{n}'\n{body}\n" for n, body in enumerate(bodies))


def test_an_expectation_excuses_its_own_kind_alone(cli):
    racy = ADD.replace("add.pto", "racy.pto") + "sanitize = true\nexpect = 'race'\n"
    wrong = "golden.2 = 'fill:77:8x64xf32'"
    bodies = "", wrong, "max_cycles = 10"
    assert failures(cli, racy + cases(*bodies)) == [[], ["mismatch"], ["budget"]]
    both = "expect = ['race', 'mismatch']"
    assert failures(cli, racy + cases(f"{both}\n{wrong}", both)) == [[], ["expectation"]]


def test_a_run_that_was_meant_to_hang_says_what_went_unchecked(cli):
    hang = f"kernel = '{EXAMPLES / 'bugs/hang.pto'}'\nexpect = 'deadlock'\nmax_cycles = 1"
    (case,) = run(cli, cases(hang))
    assert case["passed"]
    assert "cycle budget went unchecked" in case["remarks"][-1]["message"]


def test_a_case_adds_to_the_default_goldens(cli):
    text = ADD + "golden.2 = 'fill:77:8x64xf32'\n"
    right = "'fill:3:8x64xf32'"
    bodies = "golden.0 = 'ones:8x64xf32'", f"golden.2 = {right}", f"golden.z_gm = {right}"
    assert failures(cli, text + cases(*bodies, "golden.2 = false")) == [["mismatch"], [], [], []]


def test_a_default_for_a_place_that_the_kernel_lacks_is_never_skipped_in_silence(cli):
    text = ADD + "golden.other = 'ones:8xf32'\n" + cases("golden.0 = 'ones:8x64xf32'", "")
    with_own, without = run(cli, text)
    assert (with_own["passed"], without["passed"]) == (True, False)
    assert [each["severity"] for each in with_own["remarks"] if "other" in each["message"]] == [
        "warning"
    ]
    assert failures(cli, text, "--strict")[0] == ["arguments"]


def test_a_case_adds_to_the_default_memory(cli):
    text = f"""[defaults]
    kernel = '{EXAMPLES / "linx/matmul.elf"}'
    memory.a = 'fill:2:128x128xf16'
    golden.c = 'fill:768:128x128xf32'
    """
    assert failures(cli, text + cases("memory.b = 'fill:3:128x128xf16'")) == [[]]


def test_each_golden_has_its_own_tolerance(cli):
    near = "spec = 'fill:3.1:8x64xf32'"
    bodies = [
        f"golden.2 = {{ {near}, atol = 0.2 }}",
        "golden.2 = 'fill:3.1:8x64xf32,rtol=0.1'",
        f"golden.2 = {{ {near}, atol = 0.2 }}\ngolden.0 = 'fill:1.1:8x64xf32'",
        f"atol = 0.2\ngolden.2 = [{{ {near}, atol = 0 }}, {{ {near} }}]",
    ]
    assert failures(cli, ADD + cases(*bodies)) == [[], [], ["mismatch"], ["mismatch"]]


def test_arguments_go_by_name(cli):
    np.save("out.npy", np.zeros(1, np.int32))
    want = "golden.out = 'fill:15:1xi32'\nkernel = 'count.pto'\n"
    for default in ("{ out = 'out.npy', Step = 3 }", "['out.npy', 9, 3]", "['Step=3', 'trips=9']"):
        text = f"[defaults]\n{want}args = {default}\n" + cases("args.trips = 5", "args.trips = 4")
        assert failures(cli, text) == [[], ["mismatch"]]


def test_true_and_false_are_arguments(cli):
    text = "[defaults]\nkernel = 'count.pto'\nargs.trips = 5\ngolden.out = 'fill:5:1xi32'\n"
    assert failures(cli, text + cases("args.Step = true", "args.Step = false")) == [
        [],
        ["mismatch"],
    ]


def test_a_case_runs_for_each_value_of_a_scalar(cli):
    text = """[[case]]
    kernel = 'count.pto'
    args = { out = 'fill:-1:1xi32', Step = 1 }
    vary = { trips = [0, 1, 2, 7, 8] }
    golden.out = 'fill:{trips}:1xi32'
    """
    assert [(case["name"], case["passed"]) for case in run(cli, text)] == [
        (f"count.pto trips={trips}", True) for trips in (0, 1, 2, 7, 8)
    ]
    Path("count.pto").write_text(COUNT.replace("%i = %c0", "%i = %c1"))
    assert failures(cli, text) == [[], *[["mismatch"]] * 4]
    assert failures(cli, text.replace("trips", "trip")) == [["input"]] * 5


def test_a_case_varies_its_launch_and_its_machine(cli):
    vary = "timing = true\nvary = { blocks = '2..4*2', set.cores = [1] }"
    two, four = run(cli, ADD + cases(vary))
    assert (two["name"], two["settings"]) == ("0 blocks=2 cores=1", {"cores": 1})
    assert two["cycles"] < four["cycles"]


def test_a_case_compares_functional_with_timing_mode(cli, monkeypatch):
    text = ADD + cases("kernel = 'racy.pto'", "kernel = 'racy.pto'\ndiff = true", "diff = true")
    plain, racy, right = failures(cli, text)
    assert (plain, "diff" in racy, right) == ([], True, [])
    seeds, real = set(), npusim.Kernel.run

    def spy(kernel, *args, **options):
        seeds.add(options.get("schedule"))
        return real(kernel, *args, **options)

    monkeypatch.setattr(npusim.Kernel, "run", spy)
    assert failures(cli, ADD + cases("schedules = 5\ngolden.2 = 'ones:8x64xf32'")) == [["mismatch"]]
    assert seeds == {None, 1, 2, 3, 4, 5}


def test_a_seeded_schedule_is_run_in_time(cli):
    assert run(cli, ADD + cases("schedule = 4"))[0]["cycles"]


def test_the_guest_gets_a_copy_of_its_folder(cli):
    text = (
        call(56, -100, "source", 0)
        + call(63, "", "buffer", 4)
        + call(56, -100, "source", 0o1101)
        + f"C.BSTART.STD | c.movi 0, ->a0 | {EXIT}"
        + '.data | source: .asciz "/in/deep/x.bin" | .bss | buffer: .zero 4'
    )
    Path("reader.s").write_text(text.replace(" | ", "\n"))
    for name in ("good", "bad", "linked"):
        Path(name, "deep").mkdir(parents=True)
    Path("good/deep/x.bin").write_bytes(bytes([7] * 4))
    Path("good/deep/ring").symlink_to("..")
    Path("bad/deep/x.bin").write_bytes(bytes([8] * 4))
    Path("linked/deep/x.bin").symlink_to("../../good/deep/x.bin")
    text = "[defaults]\nkernel = 'reader.s'\nmount = '/in'\ngolden.buffer = 'fill:7:4xu8'\n"
    folders = [f"files = '{name}'" for name in ("good", "good", "bad", "linked", "absent")]
    assert failures(cli, text + cases(*folders)) == [[], [], ["mismatch"], ["mismatch"], ["input"]]
    assert "mismatch" not in failures(cli, text + cases("files = 'good'\ndiff = true"))[0]
    assert Path("good/deep/x.bin").read_bytes() == bytes([7] * 4)


def test_the_warnings_of_a_passing_case_are_in_every_report(cli):
    Path("suite.toml").write_text(ADD + cases("kernel = 'leaky.pto'\nsanitize = true"))
    code, out, _ = cli("suite", ".", "--junit", "r.xml", "--github")
    assert code == 0
    assert "warning[leftover-flag]: 0: " in out
    assert "::warning title=npusim leftover-flag,file=leaky.pto,line=" in out
    assert "leftover-flag" in ElementTree.parse("r.xml").findtext("testcase/system-out")
    assert cli("suite", ".", "--strict").code == 1


def test_a_pass_under_assumed_sync_says_so(cli):
    bare = [
        line for line in add_kernel().splitlines() if "_flag" not in line and "barrier" not in line
    ]
    Path("add.pto").write_text("\n".join(bare))
    Path("suite.toml").write_text(ADD + cases("sanitize = true"))
    code, out, _ = cli("suite", ".", "--junit", "r.xml")
    assert (code, out.endswith("races inside a core not checked in 1 case\n")) == (0, True)
    assert "auto-sync" in Path("r.xml").read_text()
    assert cli("suite", ".", "--sync", "explicit").code == 1


def test_a_folder_hides_neither_a_suite_below_it_nor_a_broken_link(cli):
    Path("all/inner").mkdir(parents=True)
    Path("all/inner/add.pto").write_text(add_kernel())
    Path("all/inner/suite.toml").write_text(ADD + cases("max_cycles = 1"))
    assert "suite is not read" in cli("suite", "all").out
    Path("all/gone.pto").symlink_to("nowhere")
    assert cli("suite", "all").code == 1


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("rtol = true", "must be of type float"),
        ("max_cycles = 1\nmax-cycles = 99999", "twice"),
        ("golden.2 = []", "empty list"),
        ("golden.2 = { atol = 1 }", "no `spec`"),
        ("golden.2 = { spec = 'x.npy', atoll = 1 }", "did you mean 'atol'"),
        ("golden.2 = { spec = 'x.npy', atol = inf }", "at least 0"),
        ("golden.2 = { spec = 'x.npy', atol = 'wide' }", "one number"),
        ("args.n = [1, 2]", "`vary`"),
        ("vary.n = []", "no values"),
        ("vary.n = '1,8..4'", "no values"),
        ("expect = ['race', 3]", "no kind"),
    ],
)
def test_what_would_check_nothing_is_refused(body, message):
    Path("suite.toml").write_text(ADD + cases(body))
    with pytest.raises(npusim.InputError, match=message):
        read_suite(Path())


def test_a_sweep_looks_for_races(cli):
    words = "--vary", "cores=1,2", "--jobs", 1
    assert cli("sweep", "racy.pto", *words).code == 0
    code, out, _ = cli("sweep", "racy.pto", *words, "--sanitize", "--json", "-")
    assert (code, [point["status"] for point in json.loads(out)["points"]]) == (1, ["race"] * 2)
    code, out, _ = cli("sweep", "leaky.pto", *words, "--sanitize")
    assert (code, out.count("warning[leftover-flag]")) == (0, 1)
    assert cli("sweep", "leaky.pto", *words, "--sanitize", "--strict").code == 1


@pytest.mark.parametrize("axis", ["trips", "%trips", "arg1"])
def test_a_sweep_varies_a_parameter_by_name(cli, axis):
    words = "--arg", "Step=2", "--vary", f"{axis}=1,900", "--jobs", 1, "--json", "-"
    points = json.loads(cli("sweep", "count.pto", *words).out)["points"]
    kernel, out = npusim.load("count.pto"), np.zeros(1, np.int32)
    want = [kernel.run(out, trips, 2, timing=True).cycles for trips in (1, 900)]
    assert [point["cycles"] for point in points] == want
    assert want[0] < want[1]
