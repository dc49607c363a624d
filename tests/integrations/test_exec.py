"""`npusim exec` on stand-ins for PTODSL, pto-dsl and ptoas."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

import npusim
from tests.integrations.standins import COPY, PRELUDE, PTO_DSL, PTOAS, PTODSL, folder, write  # noqa: F401

pytestmark = pytest.mark.usefixtures("folder")
LAUNCH = "Traced(COPY)[2, None](x, y, 16)\n"
RACE = "Traced(COPY, insert_sync=False)[2, None](x, y, 16)\n"


@pytest.fixture
def execute(cli):
    """Runs a script after `PRELUDE`, and gives the command's output and its JSON."""

    def run(script, *options, after=()):
        write(PTODSL | {"script.py": PRELUDE + script})
        done = cli("exec", "--json", "out.json", *options, "script.py", *after)
        return done, json.loads(Path("out.json").read_text())

    return run


@pytest.fixture
def ptoas():
    """Puts a ptoas on the PATH, and gives a function that lists the flags of its calls."""
    write({"bin/ptoas": PTOAS, "bin/ptoas.log": ""})
    Path("bin/ptoas").chmod(0o755)
    return lambda: Path("bin/ptoas.log").read_text().splitlines()


def kinds(document):
    return [(each["severity"], each["kind"]) for each in document["findings"]]


def test_a_script_gets_its_values_and_its_arguments(execute):
    script = LAUNCH + "import sys\nassert (x == y).all()\nprint(__name__, sys.argv[1:])"
    done, document = execute(script, after=["--arg", "-1", "-h"])
    assert done.code == 0
    assert "__main__ ['--arg', '-1', '-h']" in done.out
    assert done.out.endswith("script.py: ok, 1 launch\n")
    assert [(each["kernel"], each["sync"]) for each in document["launches"]] == [
        ("copy.pto", "ideal")
    ]


def test_cycles_are_those_of_the_same_run_through_the_api(execute):
    done, document = execute(LAUNCH * 2, "--timing", "--target", "a3", "--set", "clock_mhz=500")
    x = np.zeros(1024, np.float32)
    kernel = npusim.loads(COPY, "a3", settings={"clock_mhz": 500})
    want = kernel.run(x, x.copy(), 16, blocks=2, timing=True)
    assert [each["cycles"] for each in document["launches"]] == [want.cycles] * 2
    assert f"2 launches, {2 * want.time_us:.2f} us" in done.out


def test_a_race_fails_a_script_that_goes_on_and_points_to_its_python(execute):
    done, document = execute(RACE + "print('went on')", "--sanitize", "--github")
    assert (done.code, document["status"]) == (1, "failed")
    race = next(each for each in document["findings"] if each["kind"] == "race")
    places = {(each["path"], each["line"], each["origin"]) for each in race["locations"]}
    assert places == {("source.py", 2, "copy.pto:18"), ("source.py", 3, "copy.pto:20")}
    assert "after source.py:2" in race["hint"]
    assert "went on" in done.out
    assert "store(tile, y)" in done.out
    assert "file=source.py,line=3" in done.out


@pytest.mark.parametrize(
    ("launch", "code", "kind"),
    [
        ("Traced(HANG, mode='explicit')[1, None](x, y, 16)", 3, "deadlock"),
        ("Traced(COPY)[3, None](x, y, 24)", 1, "out-of-bounds"),
        ("Traced(COPY.replace('pto.tload', 'pto.tfetch'))[1, None](x, y, 16)", 4, "unsupported"),
        ("Traced(COPY)[1, None](x, y)", 2, "input"),
        ("Traced(COPY)[1, None](x.ctypes.data, y, 16)", 2, "input"),
        ("Traced(COPY, target='a9')[1, None](x, y, 16)", 2, "input"),
    ],
)
@pytest.mark.parametrize("form", ["{}\nprint('went on')", "try: {}\nexcept Exception: pass"])
def test_a_failed_launch_stops_the_script_and_fails_it_even_if_caught(
    execute, form, launch, code, kind
):
    done, document = execute(form.format(launch), "--timing")
    assert (done.code, done.err) == (code, "")
    assert [each for each in kinds(document) if each[0] == "error"] == [("error", kind)]
    assert "went on" not in done.out


@pytest.mark.parametrize(
    ("script", "code", "message"),
    [
        ("print('PASS')", 2, "launched no kernel"),
        ("raise SystemExit(0)", 2, "launched no kernel"),
        (LAUNCH + "raise SystemExit(0)", 0, "ok"),
        (LAUNCH + "raise SystemExit(3)", 1, "exited with 3"),
        (LAUNCH + "assert (y == 0).all()", 1, "raised AssertionError"),
        ("raise OSError('no card')", 1, "PTODSL of ptoas 0.60"),
        ("def", 2, "is not Python"),
    ],
)
def test_the_scripts_own_outcome_counts(execute, script, code, message):
    done, _ = execute(script)
    assert done.code == code
    assert message in done.out
    assert "runpy" not in done.err


@pytest.mark.parametrize("options", [[], ["--no-ptoas"]])
def test_the_last_line_says_if_ideal_sync_kept_races_from_being_found(execute, ptoas, options):
    done, _ = execute(LAUNCH, "--sanitize", *options)
    assert done.out.endswith("races inside a core not checked\n") == bool(options)


def test_only_the_json_goes_to_standard_output(cli):
    write(PTODSL | {"script.py": PRELUDE + LAUNCH + "print('hello')"})
    done = cli("exec", "--json", "-", "script.py")
    assert (json.loads(done.out)["status"], done.err) == ("ok", "hello\n")


def test_outputs_land_where_they_were_named_and_the_report_has_the_failed_launch(execute):
    script = LAUNCH + RACE.replace("COPY", "COPY + '// second'") + "import os\nos.chdir('ptodsl')"
    _, document = execute(script, "--sanitize", "--report", "r.html", "--keep", "kept")
    assert [each["kernel"] for each in document["launches"]] == ["copy.pto", "copy.2.pto"]
    assert "copy.2.pto on a5" in Path("r.html").read_text()
    assert Path("kept/copy.pto").read_text().startswith(COPY)


def test_keep_replaces_only_its_own_files(execute):
    assert [execute(LAUNCH, "--keep", ".")[0].code for _ in range(2)] == [0, 0]
    Path("copy.pto").write_text("mine")
    assert (execute(LAUNCH, "--keep", ".")[0].code, Path("copy.pto").read_text()) == (2, "mine")


@pytest.mark.parametrize(
    "options",
    [["--json", "script.py"], ["--target", "a9"], ["--suppress", "rase"], ["--ptoas", "missing"]],
)
def test_a_mistake_is_refused_before_the_script_starts(cli, options):
    write({"script.py": "print('started')"})
    done = cli("exec", *options, "script.py")
    assert (done.code, done.out) == (2, "")
    assert Path("script.py").read_text() == "print('started')"


def test_an_option_after_the_script_is_pointed_out(execute):
    assert "--sanitize went to the script" in execute(RACE, after=["--sanitize"])[0].out


@pytest.mark.parametrize("name", ["LaunchHandle", "_grid"])
def test_a_missing_private_name_is_reported_with_the_version_that_works(cli, name):
    renamed = {path: text.replace(name, "other") for path, text in PTODSL.items()}
    write(renamed | {"script.py": PRELUDE + LAUNCH})
    done = cli("exec", "script.py")
    assert done.code == 4
    assert name in done.out
    assert "ptoas 0.60" in done.out


def test_the_hooks_are_gone_afterwards(execute):
    finders = sys.meta_path[:]
    execute(LAUNCH)
    assert sys.meta_path == finders
    with pytest.raises(OSError, match="no card"):
        sys.modules["ptodsl"].Traced(COPY)[1, None]()


def test_ptoas_runs_once_for_each_text_and_its_sync_is_what_is_simulated(execute, ptoas):
    script = LAUNCH * 2 + LAUNCH.replace("COPY", "COPY + '// FORGET'")
    for _ in range(2):
        done, document = execute(script, "--sanitize")
        assert [each["sync"] for each in document["launches"]] == ["ptoas"] * 3
        assert [bool(each["findings"]) for each in document["launches"]] == [False, False, True]
        assert "source.py:3" in done.out
    assert ptoas() == ["--pto-arch=a5 --enable-insert-sync --emit-pto-ir"] * 2
    execute(LAUNCH.replace("COPY", "COPY.replace(':3:0', ':1:0')"))  # only a line has moved
    assert len(ptoas()) == 2
    Path("bin/ptoas").touch()
    execute(LAUNCH)
    assert len(ptoas()) == 3


@pytest.mark.parametrize(
    ("how", "options", "sync", "calls"),
    [
        ("", ["--no-ptoas"], "ideal", []),
        (
            """ + '// pto.backend = "emitc" pto.backend = "vpto"'""",
            [],
            "ptoas",
            ["--pto-arch=a5 --pto-backend=vpto --enable-insert-sync"],
        ),
        (", mode='explicit'", [], "as written", []),
        (", insert_sync=False", [], "as written", ["--pto-arch=a5"]),
        (
            ", mode='explicit', insert_sync=True",
            [],
            "ptoas",
            ["--pto-arch=a5 --pto-level=level3 --enable-insert-sync"],
        ),
    ],
)
def test_ptoas_gets_the_front_ends_flags(execute, ptoas, how, options, sync, calls):
    _, document = execute(LAUNCH.replace("COPY", "COPY" + how), *options)
    assert document["launches"][0]["sync"] == sync
    assert ptoas() == [f"{each} --emit-pto-ir" for each in calls]


@pytest.mark.parametrize(("options", "code"), [([], 0), (["--strict"], 1)])
def test_what_ptoas_refuses_runs_with_a_warning(execute, ptoas, options, code):
    done, document = execute(LAUNCH.replace("COPY", "COPY + '// REFUSE'"), *options)
    assert (done.code, document["launches"][0]["sync"]) == (code, "ideal")
    assert "error: no such tile" in done.out


def test_a_tensor_is_the_address_of_its_first_element_in_a_storage_of_known_size(execute):
    script = """
import ctypes
class Storage:
    def __init__(self, array): self.data_ptr, self.nbytes = lambda: array.ctypes.data, lambda: array.nbytes
class Tensor:
    def __init__(self, view, storage): self.data_ptr, self.untyped_storage = lambda: view.ctypes.data, lambda: storage
of_x, of_y = Storage(x), Storage(y)
copy = Traced(COPY)[1, None]
copy(Tensor(x[512::7], of_x), Tensor(y, of_y), 8)
copy(ctypes.c_void_p(x.ctypes.data), y.ctypes.data + 2048, ctypes.c_int64(8))
assert (y == np.roll(x, 512)).all()
copy(x.ctypes.data + 2052, y, 8)
"""
    _, document = execute(script)
    assert [each["status"] for each in document["launches"]] == ["ok", "ok", "fault"]


def test_pto_dsl_means_a2_and_both_vector_cores(cli):
    kernel = """
    func.func @mark(%y: !pto.ptr<i32>, %unused: !pto.ptr<i32>, %value: i32) {
      pto.section.vector {
        %block = pto.get_block_idx
        %half = pto.get_subblock_idx
        %c2 = arith.constant 2 : i64
        %first = arith.muli %block, %c2 : i64
        %core = arith.addi %first, %half : i64
        %at = arith.index_cast %core : i64 to index
        pto.store_scalar %value, %y[%at] : !pto.ptr<i32>, i32
      }
      return
    }"""
    script = f"""
import numpy as np
from ptodsl import JitWrapper
def mark(y, unused, value=7):
    {kernel!r}
y = np.zeros(8, np.int32)
JitWrapper(mark, block_dim=3)(y, 0, stream_ptr=0)
print(y)
"""
    write(PTO_DSL | {"script.py": script})
    done = cli("exec", "script.py")
    assert done.code == 0
    assert "[7 7 7 7 7 7 0 0]" in done.out
    assert "mark.pto a2 ideal" in " ".join(done.out.split())


def test_what_a_kernel_prints_gives_no_commands_even_across_launches(execute):
    script = """for text in (r"\\1B[2J%d\\0A::error::forged\\0A:", ":error::split %d"):
    Traced(COPY.replace("// SYNC", f'pto.print ins("{text}", %c1 : index)'))[1, None](x, y, 16)
"""
    done, document = execute(script, "--github")
    assert document["launches"][0]["output"].startswith("\x1b[2J1\n::error::forged")
    assert not [line for line in done.out.splitlines() if line.startswith("::error")]
    assert "\x1b" not in done.out
