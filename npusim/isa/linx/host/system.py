"""System calls, by Linux's generic numbers, and the devices of bare-metal programs."""

import errno
import struct
from collections.abc import Callable, Sequence

from npusim.base.errors import KernelError, LimitError, UnsupportedError
from npusim.base.finding import Finding
from npusim.base.location import Location
from npusim.core.launch import Launch
from npusim.isa.linx.encoding.forms import sign_extend
from npusim.isa.linx.host.barrier import CoreBarrier
from npusim.isa.linx.host.bus import Bus
from npusim.isa.linx.host.files import Folder
from npusim.isa.linx.host.layout import PAGE
from npusim.isa.linx.host.queues import Queues
from npusim.memory.layout import round_up
from npusim.memory.space import Space

MAX_OUTPUT_BYTES = 16 << 20
MAX_MAPPED_BYTES = 4 << 30

_UARTS = (0x1000_0000, 0x1300_0000)
_FINISHER, _PASS = 0x1000_9000, 0x5555
_MAPPINGS = 0x50_0000_0000
_MAP_ANONYMOUS = 0x20
_STDIN, _TERMINAL = 0, (1, 2)
_MAX_PATH, _MAX_VECTORS = 4096, 1024
_MAX_WARNINGS = 1024
_STAT = struct.Struct("<16xI28xq72x")
_REGULAR_FILE = 0o100644
_ENOSYS, _SIGABRT = 38, 6


class Exit(Exception):  # noqa: N818 (it is no error)
    """A processing element has finished, with an exit code unless it returned from a call."""

    def __init__(self, code: int | None) -> None:
        self.code = code if code is None else sign_extend(code, 32)


class System:
    """What all the processing elements of one run share."""

    def __init__(self, space: Space, folder: Folder, launch: Launch, pes: int) -> None:
        devices = dict.fromkeys(_UARTS, self._transmit) | {_FINISHER: self._finish}
        self.bus = Bus(space, devices)
        self.queues = Queues(space)
        self.barrier = CoreBarrier(pes)
        self._folder = folder
        self._launch = launch
        self._mapped = 0
        self._refused: set[str] = set()
        self._caller = Location()
        self._calls: dict[int, Callable[..., int]] = {
            25: lambda *_: 0,  # fcntl
            29: lambda *_: -errno.ENOTTY,  # ioctl
            56: self._openat,
            57: self._close,
            62: self._lseek,
            63: self._read,
            64: self._write,
            65: self._readv,
            66: self._writev,
            80: self._fstat,
            93: self._exit,
            94: self._exit,
            96: lambda *_: 1,  # set_tid_address
            113: self._clock_gettime,
            124: lambda *_: 0,  # sched_yield
            129: self._kill,
            130: self._kill,  # tkill
            134: lambda *_: 0,  # rt_sigaction
            135: lambda *_: 0,  # rt_sigprocmask
            172: lambda *_: 1,  # getpid
            178: lambda *_: 1,  # gettid
            214: lambda *_: 0,  # brk, whose failure makes malloc use mmap
            215: lambda *_: 0,  # munmap
            216: lambda *_: -_ENOSYS,  # mremap, whose failure makes realloc copy
            222: self._mmap,
            226: lambda *_: 0,  # mprotect
            233: lambda *_: 0,  # madvise
        }

    def call(self, number: int, arguments: Sequence[int], caller: Location) -> int:
        """Make a system call, and give its result: a negative error number if it fails."""
        if number not in self._calls:
            raise UnsupportedError(f"system call {number} is not supported")
        self._caller = caller
        try:
            return self._calls[number](*arguments)
        except OSError as failure:
            return -(failure.errno or errno.EIO)

    def _print(self, data: bytes) -> None:
        if len(self._launch.output) + len(data) > MAX_OUTPUT_BYTES:
            raise LimitError(f"the kernel prints more than {MAX_OUTPUT_BYTES >> 20} MiB")
        self._launch.output += data

    def _transmit(self, value: int) -> None:
        self._print(bytes([value & 0xFF]))

    def _finish(self, value: int) -> None:
        """End like QEMU's finisher: any value but the pass mark fails, with its upper half."""
        raise Exit(0 if (value & 0xFFFF) == _PASS else value >> 16 or 1)

    def _exit(self, code: int, *_: int) -> int:
        raise Exit(code)

    def _kill(self, _process: int, signal: int, *_: int) -> int:
        """No handler ever runs, so any signal is fatal. Zero is no signal."""
        if signal == _SIGABRT:
            raise KernelError("the kernel aborts, as it does after a failed `assert`")
        if signal:
            raise KernelError(f"the kernel ends itself with signal {signal}")
        return 0

    def _openat(self, _directory: int, address: int, flags: int, *_: int) -> int:
        data = bytearray()
        while byte := self.bus.load(address + len(data), 1):
            data.append(byte)
            if len(data) > _MAX_PATH:
                return -errno.ENAMETOOLONG
        name = data.decode(errors="replace")
        try:
            return self._folder.open(name, flags)
        except OSError as failure:
            if name not in self._refused and len(self._refused) < _MAX_WARNINGS:
                self._refused.add(name)
                message = f"the kernel could not open {name!r}: {failure.strerror}"
                hint = "give it a folder with --files, and that folder's guest path with --mount"
                self._launch.findings.append(
                    Finding("host-file", "warning", message, (self._caller,), hint)
                )
            raise

    def _close(self, descriptor: int, *_: int) -> int:
        if descriptor not in (_STDIN, *_TERMINAL):
            self._folder.close(descriptor)
        return 0

    def _lseek(self, descriptor: int, offset: int, whence: int, *_: int) -> int:
        return self._folder.seek(descriptor, sign_extend(offset, 64), sign_extend(whence, 32))

    def _read(self, descriptor: int, address: int, size: int, *_: int) -> int:
        if descriptor == _STDIN:
            return 0
        data = self._folder.read(descriptor, min(size, self._folder.size(descriptor)))
        self.bus.write(address, data)
        return len(data)

    def _write(self, descriptor: int, address: int, size: int, *_: int) -> int:
        data = self.bus.read(address, size)
        if descriptor not in _TERMINAL:
            return self._folder.write(descriptor, data)
        self._print(data)
        return size

    def _vectors(self, address: int, count: int) -> list[tuple[int, int]]:
        if count > _MAX_VECTORS:
            raise OSError(errno.EINVAL, "too many buffers")
        return list(struct.iter_unpack("<QQ", self.bus.read(address, 16 * count)))

    def _readv(self, descriptor: int, address: int, count: int, *_: int) -> int:
        return sum(self._read(descriptor, *vector) for vector in self._vectors(address, count))

    def _writev(self, descriptor: int, address: int, count: int, *_: int) -> int:
        return sum(self._write(descriptor, *vector) for vector in self._vectors(address, count))

    def _fstat(self, descriptor: int, address: int, *_: int) -> int:
        self.bus.write(address, _STAT.pack(_REGULAR_FILE, self._folder.size(descriptor)))
        return 0

    def _clock_gettime(self, _clock: int, address: int, *_: int) -> int:
        """Time stands still, so that every run is the same."""
        self.bus.write(address, bytes(16))
        return 0

    def _mmap(self, _hint: int, size: int, _protection: int, flags: int, *_: int) -> int:
        size = round_up(size, PAGE)
        if not flags & _MAP_ANONYMOUS or not size:
            return -errno.EINVAL
        if self._mapped + size > MAX_MAPPED_BYTES:
            return -errno.ENOMEM
        address = _MAPPINGS + self._mapped
        self.bus.space.reserve(f"the mapping at {address:#x}", address, size)
        self._mapped += size + PAGE
        return address
