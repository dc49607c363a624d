import json
import re

import pytest

from npusim.cli import standins
from npusim.cli.main import main
from tests.linx.programs import EXAMPLES, EXIT

MATMUL, DYNAMIC = str(EXAMPLES / "matmul.elf"), str(EXAMPLES / "rmsnorm_dynamic.elf")


@pytest.fixture
def npusim(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*argv):
        return main(list(argv)), *capsys.readouterr()

    return run


@pytest.fixture
def three(npusim, tmp_path):
    """Two blocks of three instructions in all, and then an exit with code 3."""
    source = f"_start: C.BSTART.STD\n c.movi 3, ->a0\nnext: C.BSTART.STD\nend: {EXIT}"
    (tmp_path / "three.s").write_bytes(source.replace("\n", "\r\n").encode("utf-8-sig"))
    assert npusim("asm", "three.s")[0] == 0
    return "three.elf"


def test_disasm_shows_what_asm_was_given(npusim, three):
    code, out, _ = npusim("disasm", three, "--function", "_start")
    assert (code, out.split()[-7:]) == (
        0,
        ["0800", "C.BSTART.STD", "11002:", "10d6", "c.movi", "3,", "->a0"],
    )


def test_asm_leaves_its_source_and_old_output_alone(npusim, three, tmp_path):
    before = (tmp_path / three).read_bytes()
    assert npusim("asm", "three.s", "-o", "three.s")[0] == 2
    (tmp_path / "three.s").write_text("nonsense")
    assert npusim("asm", "three.s")[0] == 2
    assert (tmp_path / three).read_bytes() == before


def test_gfrun_prints_its_totals_and_exit_code(npusim, three):
    code, out, err = npusim(
        "gfrun", "-f", three, "-s", "core.bp_mode=0", "softcore.multiThreadNum=4"
    )
    assert out.endswith(
        "Total Block number = 8\nTotal Inst number = 12\nSuccess to Reach the End of Benchmark! R2 = 3\n"
    )
    assert (code, len(err.splitlines()), "core.bp_mode" in err) == (1, 1, True)


@pytest.mark.parametrize("limit", [("-c", "1"), ("-m", "1"), ("-r", "11000")])
def test_gfrun_stops_at_a_limit(npusim, three, limit):
    code, out, _ = npusim("gfrun", "-f", three, "-t", "1", *limit)
    assert (code, out.count("BPC"), "R2" in out) == (0, 1, False)


@pytest.mark.parametrize(
    ("flags", "pes"), [((), 4), (("--conf", "fourpe"), 4), (("-s", "softcore.multiThreadNum=2"), 2)]
)
def test_the_stand_ins_give_shared_tiles_four_pes(npusim, flags, pes):
    path = str(EXAMPLES / "matmul_4pe.elf")
    code, out, _ = npusim("gfrun", "-f", path, *flags)
    assert (code, out.count("Total Block number")) == (0, pes + 1)
    cycles = json.loads(npusim("run", path, "--timing", "--set", f"pes={pes}", "--json", "-")[1])
    assert re.search(
        f"^Total Cycles\\.+: +{cycles['cycles']}$", npusim("gfsim", "-f", path, *flags)[1], re.M
    )


def test_gfrun_starts_where_it_is_told(npusim, three):
    assert npusim("gfrun", "-f", three, "-X", "0x11004")[1].endswith("R2 = 0\n")


def test_gfsim_gives_the_cycles_that_run_does(npusim):
    cycles = json.loads(npusim("run", MATMUL, "--timing", "--json", "-")[1])["cycles"]
    code, out, _ = npusim("gfsim", "-f", MATMUL, "--pto-v02", "true", "--test-finisher", "true")
    assert (code, int(re.search(r"^Total Cycles\.+: +(\d+)$", out, re.M)[1])) == (0, cycles)


def test_gfsim_saves_traces_up_to_its_stop_cycle(npusim, tmp_path):
    flags = ["-p", "1", "--pipefile", "pipe", "--swimlane", "1", "--swimfile", "swim"]
    code, out, _ = npusim("gfsim", "-f", MATMUL, "--stop_cycle", "500", *flags)
    assert (code, "Stopped at cycle 500" in out, "R2" in out) == (0, True, False)
    assert re.search(r"^Total Cycles\.+: +500$", out, re.M)
    assert (tmp_path / "pipe.out").read_text().startswith("Kanata")
    assert "TLOAD" in (tmp_path / "swim.json").read_text()


def test_gfsim_reports_a_deadlock_that_gfrun_does_not_see(npusim):
    assert npusim("gfrun", "-f", DYNAMIC)[0] == 0
    code, out, err = npusim("gfsim", "-f", DYNAMIC)
    assert (code, "Deadlock detected" in out, "TMOV" in err) == (3, True, True)
    assert npusim("gfsim", "-f", DYNAMIC, "-s", "tmov.inherit=always")[0] == 0


def test_gfrun_dumps_memory(npusim, tmp_path):
    (tmp_path / "k.s").write_text(
        f"C.BSTART.STD\nhl.liu y, ->a1\nswi a1, [a1, 0]\n{EXIT}.bss\ny: .zero 8"
    )
    npusim("asm", "k.s")
    assert npusim("gfrun", "-f", "k.elf", "--dump-memory", "0x11100:6:y.bin")[0] == 0
    assert (tmp_path / "y.bin").read_bytes() == (0x11100).to_bytes(6, "little")
    assert npusim("gfrun", "-f", "k.elf", "--dump-memory", "0x11100:6:k.elf")[0] == 2


def test_the_stand_ins_are_whole_programs(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["program", "-f", MATMUL])
    assert (standins.gfrun(), "Total Cycles" in capsys.readouterr().out) == (0, False)
    assert (standins.gfsim(), "Total Cycles" in capsys.readouterr().out) == (0, True)
