"""Listings and assembly as people paste and save them."""

import re

import pytest

import npusim
from npusim.isa.linx.disassembler import disassemble
from tests.linx.programs import EXIT, build

SOURCE = f"other: C.BSTOP\n_start: C.BSTART.STD\n addi zero, 42, ->a0\n{EXIT}"
LISTING = "\n".join(disassemble(build(SOURCE).program.code)) + "\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("quoted.txt", re.sub(r"(?m)^", "> ", LISTING)),
        ("grep.txt", "".join(f"{n}:{line}\n" for n, line in enumerate(LISTING.split("\n"), 98))),
        ("prefixed.txt", re.sub(r"(?m)^ +(?=1)", "0x", LISTING)),
        ("padded.txt", re.sub(r"(?m)^ +(?=1)", "0" * 11, LISTING)),
        ("coloured.txt", re.sub(r"(?m)^( +\w+:)", "\x1b[33m\\1\x1b[0m", LISTING)),
        ("remarks.txt", LISTING.replace(">:\n", ">:  # 入口\n")),
        ("listing.s", LISTING),
        ("source.asm", SOURCE),
        ("source.txt", SOURCE),
        ("comments.s", "/* one ;\n two */" + SOURCE.replace("42", "/* x */ 42") + "; /* open"),
        ("commas.s", SOURCE.replace(", ", "\N{FULLWIDTH COMMA}")),
        ("directives.s", f'.file "k.c"\n.type _start,@function\n{SOURCE}.size _start, 4'),
    ],
    ids=lambda value: value if "\n" not in value else "",
)
def test_it_gives_the_same_result(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    assert npusim.load(tmp_path / name).run().exit_code == 42


def test_a_block_comment_keeps_the_line_numbers(tmp_path):
    (tmp_path / "k.s").write_text("/* a\n b */\nnonsense")
    with pytest.raises(npusim.Error, match=r"k\.s:3"):
        npusim.load(tmp_path / "k.s")


def test_a_page_saved_in_place_of_an_elf(tmp_path):
    (tmp_path / "k.elf").write_text("<!DOCTYPE html>")
    with pytest.raises(npusim.Error, match="is not an ELF: it starts with '<!DOCTYPE"):
        npusim.load(tmp_path / "k.elf")
