"""The folder that an ELF sees, as data that travels with its job."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from npusim.api.arrays import MAX_ARRAY_BYTES
from npusim.base.errors import InputError, LimitError
from npusim.base.text import is_file, read_bytes

MAX_ENTRIES = 100_000
MAX_BYTES = MAX_ARRAY_BYTES
_OWN_FILES = ".npusim-"
"""How journals and drafts are named. They change during a batch, and are no input of it."""

Contents = Mapping[str, bytes | None]
"""Each file's bytes by its relative path. A folder has None."""


def read_folder(root: Path) -> Contents:
    """Read all that a guest could reach in a folder."""
    entries: dict[str, Path] = {}
    size = 0
    try:
        for path in _walk(root, [Path(os.path.realpath(root))]):
            entries[path.relative_to(root).as_posix()] = path
            size += path.stat().st_size
            if len(entries) > MAX_ENTRIES or size > MAX_BYTES:
                limits = f"{MAX_ENTRIES:,} files and {MAX_BYTES >> 30} GiB"
                raise LimitError(f"the guest's folder {root} is over the limits of {limits}")
    except OSError as why:
        raise InputError(f"cannot read the folder {why.filename}: {why.strerror}") from None
    return {
        name: None if path.is_dir() else read_bytes(path, MAX_BYTES)
        for name, path in entries.items()
    }


def _walk(folder: Path, above: list[Path]) -> Iterator[Path]:
    """Yield files and folders, each folder first. Links count unless they lead out or in a ring."""
    for path in sorted(folder.iterdir()):
        real = Path(os.path.realpath(path))
        if path.name.startswith(_OWN_FILES) or not real.is_relative_to(above[0]) or real in above:
            continue
        if is_file(real):
            yield path
        elif real.is_dir():
            yield path
            yield from _walk(path, [*above, real])


def write_folder(root: Path, contents: Contents) -> None:
    """Make a new folder that holds what `read_folder` read."""
    root.mkdir()
    for name, data in contents.items():
        if data is None:
            (root / name).mkdir()
        else:
            (root / name).write_bytes(data)
