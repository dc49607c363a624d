"""Writes output files so that they appear whole or not at all."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from npusim.base.errors import InputError

STANDARD_OUTPUT = "-"


@contextmanager
def replacing(target: str | Path, *, binary: bool = False) -> Iterator[IO[Any]]:
    """Open a file that takes the target's place only if the block ends without an error."""
    if str(target) == STANDARD_OUTPUT:
        yield sys.stdout.buffer if binary else sys.stdout
        return
    try:
        with _drafted(Path(target)) as path:
            text = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}
            with path.open("wb") if binary else path.open("w", -1, **text) as file:
                yield file
    except OSError as why:
        raise InputError(f"cannot write {target}: {why.strerror}") from None


@contextmanager
def _drafted(path: Path) -> Iterator[Path]:
    """Yield a name beside a file, and then move it over the file.

    A device or a pipe is written directly.
    """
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
