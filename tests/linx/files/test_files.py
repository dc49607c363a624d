import contextlib
import io
import random

import pytest
from elftools.elf.elffile import ELFFile

import npusim
from npusim.base.errors import InputError, LimitError
from npusim.isa.linx.assembler import assemble
from npusim.isa.linx.disassembler import disassemble, disassemble_host
from npusim.isa.linx.files.image import demangle
from npusim.isa.linx.program import load_program
from tests.linx.programs import EXAMPLES, EXIT, build

SMALL = f"""
_start: C.BSTART.STD COND, end  ; 注释
    hl.liu table + 8, ->t       # a comment
    ldi [t#1, 0], ->a0          // another
    BSTART.TLSU TLOAD, FP32
    B.IOT mask=1111, last, ->t<128B>
    B.IOR [sp],[]
    C.B.DIMI 8, ->lb0
    C.B.DIMI 1, ->lb1
    C.B.DIMI 8, ->lb2
end: {EXIT}
.data
table: .quad 1, (2 + 3) * 8 | 2
text: .asciz "a;b#\\x41\\0"
.balign 4
.rept 2
.float 1.5
.endr
.bss
space: .zero 100
"""
ELF = assemble(SMALL)
LISTING = "\n".join(disassemble(load_program(ELF, "small.elf").code))


def host_object(machine, code):
    elf = bytearray(assemble("f: .byte " + ", ".join(map(str, code))))
    elf[18] = machine
    elf[19] = 0
    return bytes(elf)


def test_the_assembler_writes_an_elf_that_pyelftools_reads():
    elf = ELFFile(io.BytesIO(ELF))
    symbols = {each.name: each for each in elf.get_section_by_name(".symtab").iter_symbols()}
    data = elf.get_section_by_name(".data")
    assert data.data()[8:] == (42).to_bytes(8, "little") + b"a;b#A\0\0\0" + b"\0\0\xc0\x3f" * 2
    assert (symbols["table"]["st_value"], symbols["table"]["st_size"]) == (data["sh_addr"], 16)
    assert (elf["e_entry"], symbols["space"]["st_size"]) == (symbols["_start"]["st_value"], 100)


def test_letter_case_of_mnemonics_and_registers_does_not_matter():
    assert assemble("ADD A0, T#1.SW, ->U\nc.bstart.std ret") == assemble(
        "add a0,t#1.sw,->u\nC.BSTART.STD RET"
    )


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("addii a0, 1, ->a0", "did you mean 'addi'"),
        ("addi a0, 5000, ->a0", "outside the range 0 to 4095"),
        ("ldi [a0, 4], ->a0", "not a multiple of 8"),
        ("addi a9, 1, ->a0", "'a9' is not allowed"),
        ("addi a0, ->a0", "not the operands of addi"),
        ("j nowhere", "'nowhere' is not defined"),
        ("x: x:", "already defined"),
        (".byte 256", "does not fit"),
        (".word 1 / 0", "not an integer expression"),
        (".word 2 ** 99999999", "not an integer expression"),
        (".float16 1e9", "not a number of this format"),
        (".rept 2", "no .endr"),
        (".generation 2026-06", "before the first instruction"),
    ],
)
def test_bad_assembly_names_its_line(line, words):
    with pytest.raises(InputError, match=words) as caught:
        assemble(f"C.BSTART.STD\n{line}\n", path="k.s")
    assert str(caught.value).startswith("k.s:2: ")


@pytest.mark.parametrize("text", [".zero 1 << 40", ".rept 1 << 40\nC.BSTOP\n.endr"])
def test_absurd_sizes_are_refused(text):
    with pytest.raises(LimitError):
        assemble(text)


@pytest.mark.parametrize(
    "change", [str, str.upper, lambda text: "\ufeff" + text.replace("\n", "\r\n")]
)
def test_a_listing_holds_the_same_code_as_its_elf(change):
    image = load_program(change(LISTING).encode(), "small.diss").image
    assert image.code == load_program(ELF, "small.elf").image.code


def test_a_listing_may_give_bytes_or_halfwords():
    listing = b"100: 00 08  C.BSTART.STD\n102: 000e 011d 0070  add\n"
    words = list(load_program(listing, "x").image.all_words())
    assert words == [(0x100, 0x0800), (0x102, 0x0070_011D_000E)]


def test_a_listing_runs_and_says_that_it_has_no_data(tmp_path):
    (tmp_path / "k.diss").write_text(LISTING)
    result = npusim.load(tmp_path / "k.diss").run()
    assert (result.exit_code, [each.kind for each in result.findings]) == (0, ["no-data"])


def test_a_listing_without_raw_words_is_refused(tmp_path):
    (tmp_path / "k.diss").write_text("0000000000011000 <main>:\n   11000:  srli t#1, 56, ->s0\n")
    with pytest.raises(InputError, match=r"0x11000: .*raw words"):
        npusim.load(tmp_path / "k.diss").run()


def test_assembly_text_runs_as_it_is(tmp_path):
    (tmp_path / "k.s").write_text(SMALL)
    assert npusim.load(tmp_path / "k.s").run().exit_code == 42


def test_the_encoding_can_be_overridden():
    assert load_program(ELF, "x").default_target == "linx-2026-08"
    assert load_program(ELF, "x", "0.58.3").default_target == "linx-0.58.3"


@pytest.mark.parametrize(
    ("machine", "code", "name"), [(62, b"\xc3", "x86-64"), (183, b"\xc0\x03\x5f\xd6", "AArch64")]
)
def test_host_code_is_named_and_can_be_shown(machine, code, name):
    with pytest.raises(InputError, match=rf"{name} host code.*\.pto"):
        load_program(host_object(machine, code), "k.o")
    assert list(disassemble_host(host_object(machine, code), "k.o"))[-1].endswith("ret")


@pytest.mark.parametrize("size", [5, 63, 100, 300, len(ELF) - 1])
def test_a_truncated_elf_is_called_that(size):
    with pytest.raises(InputError, match="truncated"):
        load_program(ELF[:size], "k.elf")


def mutants(original, count):
    rng = random.Random(7)
    for _ in range(count):
        data = bytearray(original)
        for _ in range(rng.randint(1, 4)):
            place = rng.randrange(len(data))
            choices = [[rng.randrange(256)], [rng.choice(original)], [0xFF], [0]]
            data[place : place + 1] = rng.choice(choices)
        yield bytes(data)


@pytest.mark.parametrize("original", [ELF, LISTING.encode()], ids=["elf", "listing"])
def test_damaged_programs_raise_only_our_errors(original):
    kernel, outcomes = build(EXIT), set()
    for data in mutants(original, 150):
        try:
            kernel.program = load_program(data, "k")
            kernel.check()
            list(disassemble(kernel.program.code))
            outcomes.add(kernel.run(max_steps=1000, check=False).status)
        except npusim.Error:
            outcomes.add("refused")
    assert {"ok", "refused"} <= outcomes


def test_damaged_assembly_raises_only_our_errors():
    accepted = 0
    for data in mutants(SMALL.encode(), 300):
        with contextlib.suppress(npusim.Error):
            accepted += bool(assemble(data.decode(errors="replace")))
    assert 0 < accepted < 300


def test_check_finds_bare_moves_and_spills():
    spill = "BSTART.TLSU {}, S64 | B.IOT {} | B.IOR [sp],[] | C.B.DIMI 16, ->lb0\n"
    move = "BSTART.TLSU TMOV | B.IOT t#1, mask=1111, last, ->t<128B>\n"
    text = move + move + "C.B.DIMI 1, ->lb0\n" + move
    text += spill.format("TSTORE", "t#1, mask=1111") + spill.format("TLOAD", "mask=1111, ->t<128B>")
    found = [
        (each.kind, [place.pc - 0x11000 for place in each.locations])
        for each in build(text).check()
    ]
    assert found == [("bare-tmov", [0, 18]), ("tile-spill", [26, 40])]
    assert npusim.load(EXAMPLES / "matmul.elf").check() == []


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_ZZ4mainE5table", "main::table"),
        ("_ZZN2ns3runILi4EEEvPfE3sum_0", "ns::run::sum"),
        ("_ZZ4mainE9short", "_ZZ4mainE9short"),
    ],
)
def test_a_static_local_goes_by_its_function_and_its_name(symbol, name):
    assert demangle(symbol) == name
