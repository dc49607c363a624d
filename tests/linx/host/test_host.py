import errno

import numpy as np
import pytest

import npusim
from tests.linx.programs import EXIT, RELAY, RETURN, build, error_of, four_pes


def call(number, *arguments):
    loads = " | ".join(
        f"hl.lis {value}, ->a{n}" for n, value in enumerate(arguments) if value != ""
    )
    return f"C.BSTART.STD | {loads} | addi zero, {number}, ->x1 | acrc 1\n"


def opener(name, flags=0):
    return build(call(56, -100, "name", flags) + EXIT + f'.data | name: .asciz "{name}"')


def test_output_reaches_the_result_from_write_writev_and_the_uart():
    kernel = build(
        call(64, 1, "text", 2)
        + call(66, 2, "vectors", 2)
        + "lui 0x10000, ->t | addi zero, 33, ->t | sbi t#1, [t#2, 0] | c.movi 3, ->a0\n"
        + EXIT
        + '.data | vectors: .quad text + 2, 1, text, 1 | text: .ascii "ab\\n"'
    )
    result = kernel.run()
    assert (result.output, result.exit_code) == ("ab\na!", 3)


@pytest.mark.parametrize(("value", "code"), [(0x5555, 0), (0x73333, 7)])
def test_the_finisher_ends_the_run(value, code):
    text = f"_start: C.BSTART.STD DIRECT, _start | lui 0x10009, ->u | hl.liu {value}, ->t | swi t#1, [u#1, 0]"
    assert build(text).run().exit_code == code


def test_a_process_starts_with_one_argument():
    text = f"C.BSTART.STD | ldi [sp, 8], ->t | lbui [t#1, 0], ->t | ldi [sp, 0], ->t | add t#1, t#2, ->a0 | {EXIT}"
    assert build(text).run().exit_code == 1 + ord("t")


def test_anonymous_mappings_are_fresh_memory():
    text = call(222, 0, 8192, 3, 0x22) + f"sdi a1, [a0, 8184] | ldi [a0, 8184], ->a0 | {EXIT}"
    assert build(text).run().exit_code == 8192


def test_files_at_a_compiled_in_path_are_mapped_onto_the_folder(tmp_path):
    (tmp_path / "input.bin").write_bytes(b"0123456789")
    kernel = build(
        call(56, -100, "source", 0)
        + call(63, "", "buffer", 64)
        + call(56, -100, "target", 0o1101)
        + call(64, "", "buffer + 2", 4)
        + EXIT
        + '.data | source: .asciz "/home/me/compare/k/input.bin" | target: .asciz "output.bin"'
        + " | .bss | buffer: .zero 64"
    )
    assert kernel.run(files=tmp_path, mount="/home/me/compare/k").exit_code == 4
    assert (tmp_path / "output.bin").read_bytes() == b"2345"


@pytest.mark.parametrize("flags", [0, 0o1101])
@pytest.mark.parametrize(
    "name", ["../outside", "/in/../outside", "link", "up/outside", "dangling", "."]
)
def test_nothing_outside_the_folder_can_be_opened(tmp_path, name, flags):
    folder, outside = tmp_path / "folder", tmp_path / "outside"
    folder.mkdir()
    outside.write_text("kept")
    for link, target in (("link", outside), ("up", tmp_path), ("dangling", tmp_path / "new")):
        (folder / link).symlink_to(target)
    result = opener(name, flags).run(files=folder, mount="/in")
    assert result.exit_code in (-errno.ENOENT, -errno.EACCES)
    assert [finding.kind for finding in result.findings] == ["host-file"]
    assert (outside.read_text(), len(list(tmp_path.iterdir()))) == ("kept", 2)


def test_without_a_folder_there_are_no_files(tmp_path):
    (tmp_path / "data").write_text("x")
    assert opener(tmp_path / "data").run().exit_code == -errno.ENOENT


def test_memory_goes_in_and_out_by_symbol_and_by_address():
    kernel = build(
        f"f: C.BSTART.STD | ld.pcr [x], ->t | ldi [sp, -8], ->t | mul t#1, t#2, ->t | sd.pcr t#1, [x] | {RETURN} .bss | x: .zero 8"
    )
    x = np.array([6])
    kernel.run(entry="f", memory={"x": x, 0x80000 - 8: np.array([7])}, stack_top=0x80000)
    assert x[0] == 42
    with pytest.raises(npusim.Error, match="x holds 8 bytes"):
        kernel.run(entry="f", memory={"x": np.zeros(2)})


@pytest.mark.parametrize(
    "entry",
    ["_ZN2ns4bumpIiEEvPT_", "ns::bump", "bump", "void ns::bump<int>(int*)", 0x11000, "0x11000"],
)
def test_a_function_is_found_by_any_of_its_names(entry):
    cell = np.zeros(1, np.int32)
    build(f"_ZN2ns4bumpIiEEvPT_: C.BSTART.STD | swi a1, [a0, 0] | {RETURN}").run(
        cell, 4, entry=entry
    )
    assert cell[0] == 4


@pytest.mark.parametrize(
    ("lines", "kind", "words", "offset"),
    [
        ("c.movi -9, ->a0 | ldi [a0, 0], ->a0", "out-of-bounds", "outside all mapped memory", 4),
        ("MSET [sp, a0, ra]", "out-of-bounds", "stack", 2),
        (".word 0xffffff73", "unsupported", "no instruction of the 2026-08", 2),
        ("C.BSTART.STD IND | c.setc.tgt zero", "out-of-bounds", "control goes to 0x0", 2),
        (".Lloop: C.BSTART.STD DIRECT, .Lloop", "deadlock", "never ends", 2),
        (
            ".Lloop: C.BSTART.STD COND, .Lloop | ldi [sp, -8], ->t | c.setc.eq t#1, zero",
            "deadlock",
            "nothing else can write",
            2,
        ),
        (".Lloop: C.BSTART.STD DIRECT, .Lloop | addi a0, 1, ->a0", "limit", "still running", 2),
        ("addi zero, 220, ->x1 | acrc 1", "unsupported", "system call 220", 6),
        ("c.movi 6, ->a1 | addi zero, 130, ->x1 | acrc 1", "invalid", "aborts", 8),
        ("assert zero", "invalid", "assertion", 2),
        ("BSTART.TEPL TADD, FP32 | c.movi 1, ->a0", "unsupported", "header of a tile block", 6),
    ],
)
def test_a_bad_program_gets_one_message_with_pc_and_symbol(lines, kind, words, offset):
    finding = error_of(build(f"main: C.BSTART.STD | {lines} | {EXIT}"), max_steps=20_000)
    assert (finding.kind, words in finding.message) == (kind, True), finding
    assert (finding.locations[0].pc, finding.locations[0].symbol) == (
        0x11000 + offset,
        f"main+{offset:#x}",
    )


@pytest.mark.parametrize("timing", [False, True])
def test_four_pes_take_turns_through_memory(timing):
    turn, order = np.zeros(1, np.int32), np.zeros(4, np.int32)
    four_pes(RELAY).run(turn, order, entry="f", timing=timing)
    assert order.tolist() == [3, 2, 1, 0]


@pytest.mark.parametrize("timing", [False, True])
def test_pes_that_all_wait_are_deadlocked(timing):
    result = four_pes(RELAY).run(
        np.full(1, 9, np.int32), np.zeros(4), entry="f", timing=timing, check=False
    )
    assert result.status == "deadlock"


def test_one_failing_pe_fails_the_run():
    text = f"C.BSTART.STD | ssrget 2050, ->t | cmp.eqi t#1, 1, ->a0 | {EXIT}"
    assert four_pes(text).run().exit_code == 1


def test_pes_race_on_a_plain_store_and_not_through_atomics():
    same_word = four_pes(f"f: C.BSTART.STD | ssrget 2050, ->t | c.swi t#1, [a0, 0] | {RETURN}")
    result = same_word.run(np.zeros(1), entry="f", sanitize=True, check=False)
    assert {finding.kind for finding in result.errors} == {"race"}
    assert not four_pes(RELAY).run(np.zeros(1), np.zeros(2), entry="f", sanitize=True).findings


def test_a_race_names_the_store_and_the_variable():
    text = f"f: C.BSTART.STD | hl.liu total, ->a0 | ldi [sp, -8], ->t | swi sp, [a0, 4] | {RETURN}"
    finding = error_of(four_pes(f"{text} .data | total: .zero 8"), entry="f", sanitize=True)
    assert "writes total" in finding.message
    assert {place.text.split()[0] for place in finding.locations} == {"swi"}


def test_an_unknown_entry_lists_the_functions():
    assert (
        error_of(build(f"main: {RETURN} other: {RETURN}"), entry="zzz").hint == "it has main, other"
    )


def test_a_seeded_schedule_changes_which_pe_wins_a_race():
    kernel = four_pes(f"f: C.BSTART.STD | ssrget 2050, ->t | c.swi t#1, [a0, 0] | {RETURN}")

    def winner(seed):
        word = np.zeros(1, np.int32)
        kernel.run(word, entry="f", timing=True, schedule=seed)
        return word.item()

    winners = [winner(seed) for seed in range(8)]
    assert len(set(winners)) > 1
    assert winners == [winner(seed) for seed in range(8)]
