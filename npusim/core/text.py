"""Files as people really save them."""

import codecs
from pathlib import Path

from npusim.core.errors import InputError, LimitError

MAX_FILE_BYTES = 64 << 20


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    """The content of a file, or an error that says why not."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as why:
        raise InputError(f"cannot read {path}: {why.strerror}") from None
    if len(data) > limit:
        raise LimitError(f"{path} is larger than the limit of {limit >> 20} MiB")
    return data


def decode(data: bytes) -> str:
    """Text with plain line ends, from UTF-8, from UTF-16 with its mark, or from Chinese Windows."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", errors="replace")
    else:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = data.decode("gb18030", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\N{NO-BREAK SPACE}", " ")


def read_text(path: Path) -> str:
    """The decoded content of a text file."""
    return decode(read_bytes(path))
