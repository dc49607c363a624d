"""Output files appear whole or not at all."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from npusim.core.errors import InputError

STANDARD_OUTPUT = "-"


@contextmanager
def replacing(target: str | Path, *, binary: bool = False) -> Iterator[IO[Any]]:
    """A file to write, which takes the target's place only if the block ends without an error."""
    if str(target) == STANDARD_OUTPUT:
        yield sys.stdout.buffer if binary else sys.stdout
        return
    path = Path(target)
    is_device = path.exists() and not path.is_file()
    final = path if is_device else path.resolve()
    draft = final if is_device else final.with_name(f".{final.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") if binary else draft.open("w", encoding="utf-8", newline="") as file:
            yield file
        if not is_device:
            draft.replace(final)
    except OSError as why:
        raise InputError(f"cannot write {target}: {why.strerror}") from None
    finally:
        if not is_device and draft.exists():
            draft.unlink()
