"""Compiles an orchestration with the host's C++ compiler, and runs it as a child process."""

import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from npusim.base.errors import Error, InputError, KernelError, LimitError, UnsupportedError
from npusim.base.location import Location
from npusim.base.text import decode, read_text
from npusim.integrations.pypto.tensors import DATA_TYPES

MAX_SILENT_SECONDS = 20
"""How long an orchestration may compute between two calls of its runtime."""
MAX_COMPILE_SECONDS = 300
_NATIVE = Path(__file__).with_name("native")
_COMPILERS = ("c++", "g++", "clang++")
_DIAGNOSTIC = re.compile(r"^(.+?):(\d+):(?:(\d+):)? (?:fatal )?error: (.*)", re.MULTILINE)
_UNKNOWN_NAME = re.compile(r"not declared|undeclared|not name a type|unknown type|no member|o such")
_SIGNALS: dict[int, str] = {
    signal.SIGSEGV: "touched memory that it does not own",
    signal.SIGFPE: "divided by zero",
    signal.SIGXFSZ: "printed more than 16 MiB",
}


class Orchestration:
    """The C++ function that submits a program's tasks. It is compiled when it is first run."""

    def __init__(self, path: Path, entry: str) -> None:
        self.path = path
        self.text = read_text(path)
        self._lines = self.text.split("\n")
        self._entry = entry
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    def location(self, line: int) -> Location:
        """Give the place of a line of the source, or of the whole file if there is no such line."""
        if not 1 <= line <= len(self._lines):
            return Location(path=str(self.path))
        text = self._lines[line - 1]
        column, length = len(text) - len(text.lstrip()) + 1, len(text.strip())
        return Location(path=str(self.path), line=line, column=column, length=length, text=text)

    @contextmanager
    def start(self) -> Iterator["Child"]:
        """Run it until the context is left."""
        command = [self._executable()]
        ours, theirs = socket.socketpair()
        with ours, theirs, tempfile.TemporaryFile() as log:
            process = subprocess.Popen(command, stdin=theirs.fileno(), stdout=log, stderr=log)
            theirs.close()
            try:
                yield Child(self, process, ours, log)
            finally:
                process.kill()
                process.wait()

    def _executable(self) -> Path:
        if self._folder is None:
            folder = tempfile.TemporaryDirectory(prefix="npusim-")
            self._compile(Path(folder.name))
            self._folder = folder
        return Path(self._folder.name) / "orchestration"

    def _compile(self, folder: Path) -> None:
        """Compile a decoded copy, so that the compiler and the findings see the same lines."""
        if self._entry not in self.text:
            raise InputError(f"the orchestration has no function {self._entry}", self.location(0))
        source = folder / "source.cpp"
        source.write_text(self.text + "\n", encoding="utf-8")
        command = [
            *_compiler(),
            *("-std=c++17", "-O0", "-w", "-I", _NATIVE, "-I", self.path.parent),
            f"-DNPUSIM_DATA_TYPES={','.join(DATA_TYPES)}",
            f"-DNPUSIM_ENTRY={self._entry}",
            *("-include", source, _NATIVE / "main.cpp", "-o", folder / "orchestration"),
        ]
        plain = os.environ | {"LC_ALL": "C"}
        try:
            done = subprocess.run(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env=plain,
                timeout=MAX_COMPILE_SECONDS,
            )
        except subprocess.TimeoutExpired:
            message = f"the orchestration took more than {MAX_COMPILE_SECONDS} s to compile"
            raise LimitError(message, self.location(0)) from None
        if done.returncode:
            raise self._refusal(decode(done.stderr), source)

    def _refusal(self, log: str, source: Path) -> Error:
        """Describe the compiler's first error."""
        first = _DIAGNOSTIC.search(log)
        why = first[4] if first else log.strip()[-300:]
        place = self.location(int(first[2]) if first and first[1] == str(source) else 0)
        message = f"the orchestration does not compile: {why}"
        if _UNKNOWN_NAME.search(why) and place.line:
            hint = "npusim's header has what PyPTO generates, and not the whole of its runtime"
            return UnsupportedError(message, place, hint=hint)
        return InputError(message, place)


def _compiler() -> list[str]:
    hint = "install g++ or clang++, or name one in the variable CXX"
    if named := shlex.split(os.environ.get("CXX", "")):
        if not shutil.which(named[0]):
            raise InputError(f"CXX names '{named[0]}', which cannot be found", hint=hint)
        return named
    if not (found := next(filter(shutil.which, _COMPILERS), None)):
        raise InputError("a PyPTO program needs a C++ compiler for its orchestration", hint=hint)
    return [found]


class Child:
    """A running orchestration."""

    def __init__(
        self,
        source: Orchestration,
        process: "subprocess.Popen[bytes]",
        channel: socket.socket,
        log: IO[bytes],
    ) -> None:
        self._source = source
        self._process = process
        self._channel = channel
        self._log = log
        channel.settimeout(MAX_SILENT_SECONDS)

    def send(self, numbers: Iterable[int]) -> None:
        """Send numbers. If the child has died, `requests` says so."""
        with suppress(ConnectionError):
            self._channel.sendall(f"{' '.join(map(str, numbers))}\n".encode())

    def requests(self) -> Iterator[tuple[str, Location, list[str]]]:
        """Yield the name, the place and the fields of each request, until it returns."""
        line = 0
        try:
            with self._channel.makefile(encoding="ascii") as lines, suppress(ConnectionError):
                for text in lines:
                    if not text.endswith("\n"):
                        break
                    name, number, *fields = text.split()
                    if name == "done":
                        return
                    line = int(number)
                    yield name, self._source.location(line), fields
        except TimeoutError:
            message = f"the orchestration made no call of its runtime for {MAX_SILENT_SECONDS} s"
            raise LimitError(message, self._last_call(line), hint="is a loop endless?") from None
        raise KernelError(f"the orchestration {self._death()}", self._last_call(line), kind="trap")

    def printed(self) -> str:
        """What it has written to its standard output and error."""
        self._log.seek(0)
        return decode(self._log.read())

    def _last_call(self, line: int) -> Location:
        place = self._source.location(line)
        return place.labelled("its last call of the runtime") if place.line else place

    def _death(self) -> str:
        code = self._process.wait()
        if code >= 0:
            return f"exited with status {code} instead of returning"
        return _SIGNALS.get(-code) or f"was ended by a signal: {signal.strsignal(-code)}"
