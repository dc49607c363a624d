"""What scalar instructions report."""

import numpy as np
import pytest

from npusim.core.observer import Detail, Observer
from tests.linx.programs import RETURN, build
from tests.linx.tracing.shadow import LinxShadow


class Log(Observer):
    """Keeps each instruction's text and depth, and its operands as `name:format=number`."""

    def __init__(self, needs=Detail.INSTRUCTIONS | Detail.SCALARS):
        self.needs, self.texts, self.depths, self.reads, self.writes = needs, [], [], {}, {}

    def executing(self, instruction):
        if not instruction.is_implicit:
            self.texts.append(text := " ".join(instruction.site.location.text.split()))
            self.depths.append(instruction.depth)
            self.reads[text] = self._spelt(instruction.sources)

    def executed(self, instruction):
        if not instruction.is_implicit:
            self.writes[self.texts[-1]] = self._spelt(instruction.results)

    def _spelt(self, variables):
        return [
            f"{each.name}:{each.format}={each.numbers()}"
            for each in variables
            if not each.is_address
        ]


def logged(text, *args, log=None):
    log, shadow = log or Log(), LinxShadow()
    observers = [log, shadow] if Detail.SCALARS in log.needs else [log]
    build(f"f: C.BSTART.STD | {text}").run(*args, entry="f", observers=observers, check=False)
    assert not shadow.faults
    return log


def test_floats_have_their_formats_and_a_store_sees_the_old_bytes_first():
    x = np.float32([1.5, 0])
    log = logged(
        f"lwi [a0, 0], ->t | fmul.fs t#1, t#1, ->t | swi t#1, [a0, 4] | fcvtz.fs2sw t#1, ->a1 | {RETURN}",
        x,
    )
    assert log.reads["fmul.fs t#1, t#1, ->t"] == ["t#1:f32=1.5"]
    assert log.writes["fmul.fs t#1, t#1, ->t"] == ["t#1:f32=2.25"]
    assert log.writes["swi t#1, [a0, 4]"] == ["arg0+0x4:f32=2.25"]
    assert log.writes["fcvtz.fs2sw t#1, ->a1"] == ["a1:i32=2"]


@pytest.mark.parametrize(
    "text",
    [
        "hl.ldip [a0, 0], ->t, t | hl.sdip t#1, t#2, [a0, 16]",
        "hl.lwi.po [a0, 4], ->u, a0 | hl.swi.pr u#1, [a0, 4], ->a0 | sdi a0, [a0, 8]",
        "hl.mul a1, a2, ->a3, a3 | hl.div a2, a1, ->t, u | csel t#1, u#1, a1, ->a4",
        "addi a0, 1, ->a3 | MCOPY [a3, a0, a2] | MSET [a0, a1, a2] | MCOPY [a0, a0, zero] | C.BSTART.STD",
        "ld.add [a0], a1, ->a3 | lr.d [a0], ->t | sc.d a2, [a0], ->a4 | sc.d a1, [a0], ->a4",
        "hl.casd [a0], zero, a1, ->a3 | hl.casd [a0], a2, a1, ->a3",
        "c.movi 3, ->t | again: subi t#1, 1, ->t | add a1, t#1, ->a1 | b.ne t#1, zero, again",
    ],
)
def test_instructions_with_several_results_or_paths(text):
    log = logged(f"{text} | {RETURN}", np.arange(8), 5, 17)
    assert log.texts[-1] == "C.BSTOP"
    assert len(log.texts) >= text.count("|") + 5


def test_depth_follows_calls_and_returns():
    text = """
        down: FENTRY [ra ~ s0], sp!, 16
        C.BSTART.STD COND, out | setc.eq a0, zero
        C.BSTART.STD DIRECT, down | setret out, ->ra | subi a0, 1, ->a0
        out: FRET.STK [ra ~ s0], sp!, 16"""
    log = logged(text, 2)
    frames = [depth for text, depth in zip(log.texts, log.depths, strict=True) if text[0] == "F"]
    assert frames == [0, 1, 2, 2, 1, 0]


def test_an_instruction_that_faults_is_begun_and_not_ended():
    log = logged(f"lwi [a0, 0], ->a1 | {RETURN}", 64)
    assert (log.texts[-1], log.reads[log.texts[-1]]) == ("lwi [a0, 0], ->a1", [])
    assert log.texts[-1] not in log.writes
    log = logged(
        f"BSTART.TLSU TLOAD, FP32 | C.B.DIMI 8, ->lb0 | B.IOT mask=1111, last, ->t<1KB> | B.IOR [a0],[] | {RETURN}",
        64,
    )
    assert "TLOAD" in log.texts[-1]
    assert log.texts[-1] not in log.writes


def test_integer_arithmetic_is_reported_only_to_those_who_ask():
    text = f"lwi [a0, 0], ->t | addi t#1, 1, ->t | scvtf.sw2fs t#1, ->a1 | {RETURN}"
    log = logged(text, np.int32([4]), log=Log(Detail.INSTRUCTIONS))
    assert [each.split()[0] for each in log.texts] == ["lwi", "scvtf.sw2fs"]
    assert log.reads[log.texts[1]] == ["t#1:i32=5"]


def test_a_scalar_hand_hides_the_tile_of_its_name():
    kernel = build(
        f"""f: BSTART.TLSU TLOAD, S32 | C.B.DIMI 2, ->lb0 | B.IOT mask=1111, last, ->t<1KB> | B.IOR [a0,a1],[]
        C.BSTART.STD | c.movi 7, ->t | {RETURN}"""
    )
    (stop,) = (
        (each["t#1"], each["T#1"])
        for each in kernel.steps(np.int32([3, 4]), 2, entry="f")
        if each.name == "c.movi"
    )
    assert (stop[0], stop[1].tolist()) == (7, [[3, 4]])
