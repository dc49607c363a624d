"""Cleans a kernel's text, which is untrusted, before it is shown."""

import re

_CONTROLS = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: object) -> str:
    """Replace the characters of a text that would steer a terminal or break XML."""
    return _CONTROLS.sub("\N{REPLACEMENT CHARACTER}", str(text))


def spreadsheet_cell(value: object) -> object:
    """Escape a CSV cell so that a spreadsheet will not take it for a formula."""
    if not isinstance(value, str):
        return value
    is_formula = value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{printable(value)}" if is_formula else printable(value)


def size_text(size: float) -> str:
    """Word a size in B, KiB or MiB, whichever reads best."""
    for unit, scale in (("MiB", 1 << 20), ("KiB", 1 << 10)):
        if size >= scale:
            return f"{size / scale:.4g} {unit}"
    return f"{size:g} B"
