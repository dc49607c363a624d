"""Has the user's own `ptoas` place a kernel's tiles and insert its sync."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from npusim.base.errors import InputError, KernelError

TIMEOUT_SECONDS = 600
_PRINT = ("--emit-pto-ir",)
_POSITION = re.compile(r'loc\("[^"\n]*":\d+:\d+\)')
_MAX_COMPLAINT = 400


class Ptoas:
    """One `ptoas` command. What it prints is kept on disk, since it starts slowly."""

    def __init__(self, path: Path) -> None:
        self.path = path
        home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        self._cache = Path(home, "npusim", "ptoas")

    @classmethod
    def find(cls, name: str | None = None) -> "Ptoas | None":
        """Take the named command, or else the one that the front ends would, if there is one."""
        if name := name or os.environ.get("PTOAS_BIN"):
            if not (found := shutil.which(name)):
                raise InputError(f"cannot run {name} as ptoas", hint="--no-ptoas does without it")
        else:
            root = os.environ.get("PTOAS_ROOT")
            folders = [root, Path(root, "bin")] if root else []
            folders += [*os.get_exec_path(), Path(sys.executable).parent]
            found = shutil.which("ptoas", path=os.pathsep.join(map(str, folders)))
        return cls(Path(found).absolute()) if found else None

    def lower(self, text: str, flags: Sequence[str]) -> str:
        """Return a kernel's text after the passes, or raise `KernelError` with the complaint."""
        bare = _POSITION.sub("", text)  # so that moving a kernel within its script costs nothing
        key = hashlib.sha256(repr((self._build, _PRINT, *flags, bare)).encode()).hexdigest()
        kept = self._cache / f"{key}.pto"
        with suppress(OSError):
            return kept.read_text(encoding="utf-8")
        lowered = self._run(text, flags)
        with suppress(OSError):  # a cache that cannot be written only costs time
            self._cache.mkdir(parents=True, exist_ok=True)
            draft = kept.with_suffix(f".{os.getpid()}")
            draft.write_text(lowered, encoding="utf-8")
            draft.replace(kept)
        return lowered

    @cached_property
    def _build(self) -> list[tuple[str, int]]:
        """The dates of the command and of the libraries behind it, which a rebuild changes."""
        package = find_spec("ptoas")
        folders = (package and package.submodule_search_locations) or []
        files = [self.path, *(each for folder in folders for each in Path(folder).rglob("*.so"))]
        return sorted((str(each), each.stat().st_mtime_ns) for each in files)

    def _run(self, text: str, flags: Sequence[str]) -> str:
        with TemporaryDirectory(prefix="npusim-") as folder:
            source, lowered = Path(folder, "kernel.pto"), Path(folder, "lowered.pto")
            source.write_text(text, encoding="utf-8")
            try:
                done = subprocess.run(
                    [self.path, *flags, *_PRINT, source.name, "-o", lowered.name],
                    cwd=folder,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    errors="replace",
                    timeout=TIMEOUT_SECONDS,
                )
            except (OSError, subprocess.TimeoutExpired) as why:
                raise KernelError(f"ptoas did not finish: {why}", kind="illegal") from None
            if done.returncode == 0 and lowered.exists():
                return lowered.read_text(encoding="utf-8", errors="replace")
        lines = done.stderr.splitlines()
        errors = [line for line in lines if "error" in line.lower()] or lines[-1:]
        # A tile template that fails says why on the second line, ahead of a general error.
        cause = lines[1:2] if done.stderr.startswith("TileLib:") else []
        complaint = ": ".join([*errors[:1], *cause]) or f"exit code {done.returncode}"
        raise KernelError(f"ptoas refused it: {complaint[:_MAX_COMPLAINT]}", kind="illegal")
