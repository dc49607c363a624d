import codecs

import pytest

import npusim
from npusim.machines import preset_names

FILE = 'version = 1\nextends = "a3"  # 二十个核\ncores = 20\n\n[buffers]\nub = 0x10000\n'


@pytest.mark.parametrize("name", preset_names())
def test_a_printed_machine_reads_back_the_same(name, tmp_path):
    machine = npusim.load_machine(name)
    (tmp_path / "mine.toml").write_text(machine.as_toml())
    assert dict(npusim.load_machine(tmp_path / "mine.toml")) == dict(machine)


@pytest.mark.parametrize(
    "data",
    [
        FILE.encode(),
        codecs.BOM_UTF8 + FILE.replace("\n", "\r\n").encode(),
        FILE.encode("utf-16"),
        FILE.encode("gbk"),
        FILE.upper().replace("0X", "0x").encode(),
    ],
    ids=["clean", "windows", "utf-16", "gbk", "capitals"],
)
def test_a_file_reads_the_same_however_it_was_saved(data, tmp_path):
    (tmp_path / "mine.toml").write_bytes(data)
    want = {**npusim.load_machine("a3"), "cores": 20, "buffers.ub": 65536}
    assert dict(npusim.load_machine(tmp_path / "mine.toml")) == want


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("buffer.ub", 1, "did you mean 'buffers.ub'"),
        ("cores", "many", "must be a number"),
        ("cores", 0, "above 0"),
        ("cores", 1.5, "whole number"),
        ("clock_mhz", "nan", "above 0"),
        ("buffers.ub", 1e30, "at most"),
        ("sync.second_set", "drop", "one of stall, count"),
        ("cores", "2KiB", "plain number"),
        ("gm.bytes", "1KiB", "plain number"),
        ("buffers.ub", "0.0001KiB", "whole number"),
        ("buffers.ub", "9" * 400 + "GiB", "above 0"),
        ("family", "linx", "no setting"),
    ],
)
def test_a_bad_setting_is_refused_by_name(key, value, message):
    with pytest.raises(npusim.InputError, match=message):
        npusim.load_machine("a3").changed({key: value})


@pytest.mark.parametrize(
    ("text", "message"),
    [("cores = 2", "must name a preset"), ("version = 9", "version 1"), ("cores = = 2", "line 1")],
)
def test_a_bad_file_is_named(text, message, tmp_path):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(npusim.InputError, match=f"mine.toml: .*{message}"):
        npusim.load_machine(tmp_path / "mine.toml")


@pytest.mark.parametrize(
    ("text", "size"),
    [("384KiB", 393216), ("384 kb", 393216), ("1.5M", 1572864), ("1GiB", 2**30), ("96B", 96)],
)
def test_a_size_may_have_a_unit(text, size):
    assert npusim.load_machine("a3").changed({"l2.size": text})["l2.size"] == size


def test_a_hexadecimal_figure_that_ends_in_b_is_no_size():
    assert npusim.load_machine("a3").changed({"cores": "0x1B"})["cores"] == 27


@pytest.mark.parametrize("name", preset_names())
def test_every_number_is_shown_with_its_unit_and_meaning(name, cli):
    machine = npusim.load_machine(name)
    comments = {
        line.split()[0]: line.rpartition(" # ")[2]
        for line in cli("machines", name).out.splitlines()
        if " # " in line
    }
    assert comments.keys() == machine.keys() - {"family", "generation"}
    for key, comment in comments.items():
        unit, colon, _ = comment.partition(": ")
        assert bool(colon) == (type(machine[key]) in (int, float)), key
        if key.endswith(("_cycles", "latency")):
            assert unit == "cycles", key
