"""Reads files in whatever encoding people save them, and words counts."""

import codecs
import io
import os
import re
from pathlib import Path

from npusim.base.errors import InputError, LimitError

MAX_FILE_BYTES = 64 << 20
_CHUNK_BYTES = 1 << 20


def as_path(name: object, what: str) -> Path:
    """Turn a caller's name for a file into a path, or raise `InputError` if it cannot be one."""
    if not isinstance(name, str | bytes | os.PathLike) or "\0" in (text := os.fsdecode(name)):
        raise InputError(f"{what} must be a path, not {name!r:.60}")
    try:
        Path(text).lstat()
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError as why:  # such as a name that is too long
        raise InputError(f"cannot look for {text}: {why.strerror}") from None
    return Path(text)


def is_file(path: Path) -> bool:
    """Whether a path is a file. A name that the host refuses, such as a long one, is not."""
    try:
        return path.is_file()
    except OSError:
        return False


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    """Read a whole file of at most `limit` bytes, or raise an error that says why not."""
    content = io.BytesIO()
    try:
        with as_path(path, "an input").open("rb") as file:
            # In chunks, since one read would reserve memory for the whole limit.
            while chunk := file.read(_CHUNK_BYTES):
                if max(os.fstat(file.fileno()).st_size, content.tell() + len(chunk)) > limit:
                    raise LimitError(f"{path} is larger than the limit of {limit >> 20} MiB")
                content.write(chunk)
    except OSError as why:
        raise InputError(f"cannot read {path}: {why.strerror}") from None
    return content.getvalue()


def decode(data: bytes) -> str:
    """Decode UTF-8, UTF-16 with its mark, or GB18030, and turn every line end into LF.

    Chinese Windows saves GB18030, file names included. A statistical detector takes such short
    texts for other code pages, and bytes that fit none must not make a comment an error.
    """
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", errors="replace")
    else:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = data.decode("gb18030", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\N{NO-BREAK SPACE}", " ")


def read_text(path: Path) -> str:
    """Read and decode a text file."""
    return decode(read_bytes(path))


def split_offset(text: str) -> tuple[str, int]:
    """Split `ub+0x100` into a name and a number of bytes."""
    match = re.fullmatch(r"(.+?)\s*\+\s*(0[xX][0-9a-fA-F]{1,16}|[0-9]{1,18})", text.strip())
    if match is None:
        return text.strip(), 0
    return match[1], int(match[2], 16 if "x" in match[2].lower() else 10)


def plural(count: int, noun: str) -> str:
    """Word a count with its noun, as in `1 set` and `0 waits`."""
    return f"{count} {noun}{'' if count == 1 else 's'}"
