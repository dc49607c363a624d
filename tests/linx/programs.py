"""Helpers that assemble a few lines and run them."""

from pathlib import Path

import numpy as np

import npusim
from npusim.api.kernel import Kernel
from npusim.isa.linx.assembler import assemble
from npusim.isa.linx.program import load_program
from npusim.machines import load_machine

EXAMPLES = Path(__file__).parents[2] / "examples" / "linx"
MASK = (1 << 64) - 1
EXIT = "C.BSTART.STD\n addi zero, 94, ->x1\n acrc 1\n C.BSTOP\n"
RETURN = "C.BSTART.STD RET\n c.setc.tgt ra\n C.BSTOP\n"
RELAY = f"""
    f: C.BSTART.STD | ssrget 2050, ->a2
    wait: C.BSTART.STD COND, wait | lw.add.aq [a0], zero, ->t | add t#1, a2, ->t | setc.nei t#1, 3
    C.BSTART.STD | lw [a0, zero], ->t | sw a2, [a1, t#1<<2] | c.movi 1, ->t | sw.add.rl [a0], t#1
    {RETURN}
"""
"""Four PEs take turns through a word of memory, the last one first."""
_MACHINE = load_machine("linx-2026-08")


def build(text, machine=_MACHINE, generation=None):
    """A kernel from lines that are separated by newlines or by ` | `."""
    elf = assemble(text.replace(" | ", "\n"), generation)
    return Kernel(Path("test.elf"), load_program(elf, "test.elf"), machine)


def four_pes(text):
    return build(text, load_machine("linx-2026-08-4pe"))


class Snippet:
    """Scalar code as a function from a0, a1... to a0 and a1."""

    def __init__(self, body, generation=None):
        text = f"f: C.BSTART.STD | {body} | C.BSTART.STD | sdi a0, [a7, 0] | sdi a1, [a7, 8] | {RETURN}"
        self.kernel = build(text, generation=generation)

    def both(self, *args):
        out = np.zeros(2, np.uint64)
        self.kernel.run(*args, *[0] * (7 - len(args)), out, entry="f", stack_top=1 << 20)
        return tuple(out.tolist())

    def __call__(self, *args):
        return self.both(*args)[0]


def error_of(kernel, *args, **options):
    """The one error-level finding of a run that must fail."""
    try:
        kernel.run(*args, **options)
    except npusim.Error as error:
        (finding,) = [each for each in error.findings if each.severity == "error"]
        return finding
    raise AssertionError("the run succeeded")
