"""The files that a guest can reach: those in one folder that the user names, or none."""

import errno
import os
import posixpath
import stat
from pathlib import Path, PurePosixPath

from npusim.base.errors import InputError

MAX_OPEN_FILES = 64
MAX_FILE_BYTES = 4 << 30

_FIRST_DESCRIPTOR = 3
_ACCESS = (os.O_RDONLY, os.O_WRONLY, os.O_RDWR, os.O_RDWR)
_GUEST_FLAGS = {0o100: os.O_CREAT, 0o200: os.O_EXCL, 0o1000: os.O_TRUNC, 0o2000: os.O_APPEND}
_HOST_FLAGS = sum(getattr(os, name, 0) for name in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))


class Folder:
    """The guest sees `root` at the absolute path `mount`, which is also its working directory.

    Failures are `OSError`s, which the guest gets as error numbers.
    """

    def __init__(self, root: str | os.PathLike[str] | None, mount: str, program: str) -> None:
        self.root = None if root is None else Path(root).resolve()
        if self.root is not None and not self.root.is_dir():
            raise InputError(f"{root} is not a folder")
        self.mount = _absolute("/", mount)
        self._program = Path(program).resolve()
        self._open: dict[int, int] = {}
        self.names: dict[int, str] = {}
        """The name by which the guest last opened each descriptor."""

    def open(self, name: str, flags: int) -> int:
        """Open a regular file, and return the guest's descriptor."""
        path = self._host_path(name)
        free = set(range(_FIRST_DESCRIPTOR, MAX_OPEN_FILES)) - self._open.keys()
        if not free:
            raise OSError(errno.EMFILE, "too many files are open")
        mode = _ACCESS[flags % 4] | sum(own for bit, own in _GUEST_FLAGS.items() if flags & bit)
        if path.exists():
            if not stat.S_ISREG(path.stat().st_mode):
                raise OSError(errno.EACCES, "it is not a regular file")
            if mode != os.O_RDONLY and self._program.exists() and path.samefile(self._program):
                raise OSError(errno.EACCES, "it is the running program")
        self._open[min(free)] = os.open(path, mode | _HOST_FLAGS, 0o644)
        self.names[min(free)] = name
        return min(free)

    def read(self, descriptor: int, size: int) -> bytes:
        return os.read(self._own(descriptor), size)

    def write(self, descriptor: int, data: bytes) -> int:
        reach = max(self.seek(descriptor, 0, os.SEEK_CUR), self.size(descriptor))
        if reach + len(data) > MAX_FILE_BYTES:
            raise OSError(errno.EFBIG, "the file is too large")
        return os.write(self._own(descriptor), data)

    def seek(self, descriptor: int, offset: int, whence: int) -> int:
        return os.lseek(self._own(descriptor), offset, whence)

    def size(self, descriptor: int) -> int:
        return os.fstat(self._own(descriptor)).st_size

    def close(self, descriptor: int) -> None:
        os.close(self._own(descriptor))
        del self._open[descriptor]

    def close_all(self) -> None:
        for descriptor in list(self._open):
            self.close(descriptor)

    def _own(self, descriptor: int) -> int:
        if descriptor not in self._open:
            raise OSError(errno.EBADF, "it is not open")
        return self._open[descriptor]

    def _host_path(self, name: str) -> Path:
        if self.root is None:
            raise OSError(errno.ENOENT, "it was given no folder")
        wanted = _absolute(str(self.mount), name)
        if not wanted.is_relative_to(self.mount):
            raise OSError(errno.ENOENT, f"its folder is mounted at {self.mount}")
        path = Path(os.path.realpath(self.root / wanted.relative_to(self.mount)))
        if not path.is_relative_to(self.root):
            raise OSError(errno.EACCES, "a link leads out of its folder")
        return path


def _absolute(directory: str, name: str) -> PurePosixPath:
    return PurePosixPath("/" + posixpath.normpath(posixpath.join(directory, name)).lstrip("/"))
