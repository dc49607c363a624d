"""Writes output files so that they appear whole or not at all."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from npusim.base.errors import InputError

STANDARD_OUTPUT = "-"


@contextmanager
def replacing(target: str | Path, *, binary: bool = False) -> Iterator[IO[Any]]:
    """Open a file that takes the target's place only if the block ends without an error.

    A stream that the process has open, such as `/dev/stdout`, is written from where it stands.
    """
    if str(target) == STANDARD_OUTPUT:
        yield sys.stdout.buffer if binary else sys.stdout
        return
    try:
        with _drafted(Path(target)) as place:
            text = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}
            keywords: dict[str, Any] = {"mode": "wb"} if binary else {"mode": "w", **text}
            with open(place, closefd=isinstance(place, Path), **keywords) as file:
                yield file
    except OSError as why:
        raise InputError(f"cannot write {target}: {why.strerror}") from None


def descriptor_of(path: Path) -> int | None:
    """Give the open descriptor that a name stands for: `/dev/fd/3`, or a standard stream's file."""
    is_numbered = path.name.isdecimal() and os.path.realpath(path.parent).endswith("/fd")
    for descriptor in [int(path.name), 1, 2] if is_numbered else [1, 2]:
        with suppress(OSError, OverflowError, ValueError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


@contextmanager
def _drafted(path: Path) -> Iterator[Path | int]:
    """Yield a name beside a file, and then move it over the file.

    A device or a pipe is written directly, and an open stream through its descriptor.
    """
    descriptor = descriptor_of(path)
    if descriptor is not None and not path.is_char_device():
        sys.stdout.flush()
        yield descriptor
        return
    if path.exists() and not path.is_file():
        yield path
        return
    final = Path(os.path.realpath(path))
    draft = final.with_name(f".npusim-{os.urandom(8).hex()}.tmp")
    try:
        yield draft
        if final.exists():
            draft.chmod(final.stat().st_mode)
        draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)
