"""SIMT words to fields and text, and text to words."""

from collections.abc import Callable, Hashable
from functools import cache, lru_cache

from npusim.base.errors import InputError, suggestion
from npusim.isa.linx.encoding import simt_rows
from npusim.isa.linx.encoding.forms import Evaluate, Form

_OPCODE_BITS = 0x707F << 32
_DEFAULT_ENDINGS = ("", ", nosat", ", RNONE, nosat")


def _opcode(form: Form) -> int:
    return form.match & _OPCODE_BITS


def _mnemonic(form: Form) -> str:
    return form.mnemonic


@cache
def _rows_by(key: Callable[[Form], Hashable]) -> dict[Hashable, list[Form]]:
    index: dict[Hashable, list[Form]] = {}
    for form in simt_rows.rows():
        index.setdefault(key(form), []).append(form)
    return index


@lru_cache(maxsize=4096)
def decode(word: int) -> tuple[Form, dict[str, int]] | None:
    """The row and the fields of a word, or None if it is no SIMT instruction."""
    for form in _rows_by(_opcode).get(word & _OPCODE_BITS, ()):
        if (word & form.match) == form.match and (fields := form.decode(word, 0)) is not None:
            return form, fields
    return None


def describe(word: int) -> tuple[str, str] | None:
    """The mnemonic and the operands of a word."""
    decoded = decode(word)
    if decoded is None:
        return None
    form, fields = decoded
    return form.mnemonic, form.show(fields)


def knows(mnemonic: str) -> bool:
    """Tell whether a mnemonic is that of a SIMT instruction."""
    return mnemonic.lower() in _rows_by(_mnemonic)


def assemble(mnemonic: str, operands: str, evaluate: Evaluate) -> int:
    """The word for a line. A final `RNONE` and `nosat` may be left out."""
    known = _rows_by(_mnemonic)
    forms = known.get(mnemonic.lower())
    if forms is None:
        hint = suggestion(mnemonic, map(str, known))
        raise InputError(f"unknown instruction '{mnemonic}'", hint=hint)
    for form in forms:
        for ending in _DEFAULT_ENDINGS:
            word = form.assemble(operands + ending, 0, evaluate)
            if word is not None:
                return word
    usage = " or ".join(form.syntax.replace("{", "").replace("}", "") for form in forms)
    raise InputError(f"the operands of {mnemonic} are not understood", hint=f"write {usage}")
