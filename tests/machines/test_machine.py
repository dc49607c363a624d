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
