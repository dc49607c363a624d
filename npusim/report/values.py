"""Words a tile, a register or a scalar for a terminal."""

import re
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npusim.core.trail import number_text

MAX_WHOLE = 256
"""An array with more elements is shown by its corners, unless all are asked for."""
_WIDTH = 100


def spelled(number: Any) -> str:
    """Write one element of an array, with about the digits that its type has."""
    kind = np.asarray(number).dtype
    if kind.kind in "biuUO":
        return str(number)
    return number_text(float(number), f"f{8 * kind.itemsize}")


def value_lines(
    name: str,
    value: NDArray[Any],
    format: str | None = None,
    *,
    as_bits: bool = False,
    whole: bool = False,
) -> list[str]:
    """Word a value. If elements are left out, a last line says what they could be hiding."""
    kind = format or re.sub(r"(?<=[fiu])[a-z]+(?=\d)", "", value.dtype.name)
    word: Callable[[Any], str] = spelled
    if as_bits and value.dtype.kind not in "UO":
        value, word = value.view(f"u{value.itemsize}"), f"{{:#0{2 * value.itemsize + 2}x}}".format
    elif value.ndim and value.dtype.kind == "b":
        value = value.view(np.uint8)
    if not value.ndim:
        return [f"{name} = {word(value[()])}"]

    def laid_out(spell: Callable[[Any], str]) -> str:
        threshold = sys.maxsize if whole else MAX_WHOLE
        return np.array2string(value, _WIDTH, threshold=threshold, formatter={"all": spell})

    text = laid_out(word)
    if "\n" in text:
        width = max(map(len, re.findall(r"[^\s[\]]+", text)))
        text = laid_out(lambda each: word(each).rjust(width))
    head = f"{name} = {'x'.join([*map(str, value.shape), kind])}"
    lines = text.splitlines()
    if value.size > MAX_WHOLE and not (whole or as_bits):
        lines.append(extremes(value))
    return [head, *lines] if lines[1:] else [f"{head} {text}"]


def extremes(value: NDArray[Any]) -> str:
    """Give the range of an array's finite elements, and the count and first of the others."""
    finite = value[np.isfinite(value)]
    parts = [f"min {spelled(finite.min())}, max {spelled(finite.max())}"] if finite.size else []
    for word, marked in (("NaN", np.isnan(value)), ("inf", np.isinf(value))):
        if count := np.count_nonzero(marked):
            first = ", ".join(map(str, np.unravel_index(marked.argmax(), value.shape)))
            parts.append(f"{count:,} {word}{', the first' if count > 1 else ''} at [{first}]")
    return "; ".join(parts)
