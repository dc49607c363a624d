"""Reads what a build folder records about its program, without running any of its Python."""

import ast
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from npusim.base.errors import InputError, UnsupportedError
from npusim.base.location import Location
from npusim.base.text import is_file, read_text
from npusim.integrations.pypto.tensors import format_named
from npusim.isa.numerics.formats import Format

CONFIG, META, RUNNER = "kernel_config.py", "compiled_meta.json", "debug/run.py"
_TABLES = ("RUNTIME_CONFIG", "ORCHESTRATION", "KERNELS")
_MALFORMED = (KeyError, TypeError, AttributeError, ValueError, OverflowError, RecursionError)
_ENTRY = "aicpu_orchestration_entry"
_RUNTIME = "tensormap_and_ringbuffer"
_SUBMISSION = re.compile(
    r"// (?:Task \d+: |Spmd \w+: |Group )(\w+)(?:[^/]|/(?!/))*?"
    r"(?:rt_submit_ai([cv])_task\((\d+)|MixedKernels \w+ = \{(\w+), (\w+))"
)
_INPUT = re.compile(
    r"^ +(\w+) = (?:None|torch\.(\w+)\([^(\n]*\(([\d, ]*)\), dtype=(\S+)\)(.*))", re.M
)
_UNPACKED = re.compile(
    r"\b(?:ext_)?(\w+) = (?:from_[\w<>]+\()?orch_args\.(tensor|scalar)\((\d+)\)(?:\.ref\(\)|\))?;"
)


class KernelEntry(NamedTuple):
    """A kernel that the orchestration submits by its id."""

    name: str
    """The name of its function, or else of the file that holds it."""
    kind: str
    """`cube` or `vector`."""
    external: str | None = None
    """Its source, if that is C++."""


class Config(NamedTuple):
    """The parts of a program."""

    source: Path
    entry: str
    kernels: dict[int, KernelEntry]
    directions: list[str]
    """`IN`, `OUT` or `INOUT` for each tensor argument, where the folder says."""


class Declared(NamedTuple):
    """A parameter of the program."""

    name: str
    element: Format | None
    shape: tuple[int, ...] | None
    """None for a scalar, and empty if unrecorded. An extent only known at run time is -1."""
    is_output: bool = False


def read_config(folder: Path) -> Config:
    """Read `kernel_config.py`. A build without ptoas has none, so then read the orchestration."""
    if not folder.is_dir():
        hint = "PyPTO leaves one for each program under build_output"
        raise InputError(f"{folder} is not a folder", hint=hint)
    if (folder / "next_levels").is_dir():
        hint = f"the folders under {folder / 'next_levels'} hold the program of each chip"
        raise UnsupportedError("a program for several chips, or with several entries", hint=hint)
    if is_file(folder / CONFIG):
        return _stated_config(folder)
    sources = sorted(folder.glob("orchestration/*.cpp"))
    if len(sources) != 1:
        inner = sorted(folder.glob("*/orchestration"))
        hint = (
            f"try {inner[-1].parent}" if inner else f"it needs {CONFIG} or one orchestration/*.cpp"
        )
        raise InputError(f"{folder} is not a build folder of PyPTO's", hint=hint)
    return Config(sources[0], _ENTRY, _commented_kernels(read_text(sources[0])), [])


def _stated_config(folder: Path) -> Config:
    path = folder / CONFIG
    try:
        tables = {
            target.id: _literal(statement.value)
            for statement in ast.parse(read_text(path)).body
            if isinstance(statement, ast.Assign)
            for target in statement.targets
            if isinstance(target, ast.Name) and target.id in _TABLES
        }
        runtime = tables.get("RUNTIME_CONFIG", {}).get("runtime", _RUNTIME)
        orchestration = tables["ORCHESTRATION"]
        config = Config(
            folder / orchestration["source"],
            orchestration["function_name"],
            {int(each["func_id"]): _kernel_entry(each) for each in tables["KERNELS"]},
            list(orchestration.get("signature", ())),
        )
        if not config.entry.isidentifier():
            raise ValueError(f"'{config.entry}' is not the name of a function")
    except SyntaxError as why:
        raise InputError(why.msg, Location(path=str(path), line=why.lineno)) from None
    except _MALFORMED as why:
        raise _unreadable(path, why) from None
    if runtime != _RUNTIME:
        message = f"the program is for the runtime {runtime}, and npusim models {_RUNTIME}"
        raise UnsupportedError(message, Location(path=str(path)))
    return config


def _kernel_entry(stated: dict[str, Any]) -> KernelEntry:
    kind = {"aic": "cube", "aiv": "vector"}[stated["core_type"].lower()]
    name = str(stated.get("name") or Path(stated["source"]).stem)
    return KernelEntry(name, kind, str(stated["source"]) if stated.get("external") else None)


def _literal(node: ast.expr | None) -> Any:
    """Evaluate a table's value. A path is taken from the folder, and `_D.IN` is `"IN"`."""
    match node:
        case ast.Constant(value):
            return value
        case ast.Dict(keys, values):
            return dict(zip(map(_literal, keys), map(_literal, values), strict=True))
        case ast.List(items) | ast.Tuple(items):
            return tuple(map(_literal, items))
        case ast.Call(ast.Name("str"), [inner]):
            return _literal(inner)
        case ast.BinOp(left, ast.Div(), right):
            return Path(_literal(left)) / _literal(right)
        case ast.Name("_ROOT_DIR"):
            return Path()
        case ast.Attribute(attr=name):
            return name
    return None


def _commented_kernels(text: str) -> dict[int, KernelEntry]:
    """Name the kernels by the comment that PyPTO puts before each task."""
    kernels: dict[int, KernelEntry] = {}
    for name, letter, only, cube, vector in _SUBMISSION.findall(text):
        ids = {"cube": only if letter == "c" else cube, "vector": only if letter == "v" else vector}
        kernels |= {int(n): KernelEntry(name, kind) for kind, n in ids.items() if n.isdecimal()}
    return kernels


def read_parameters(folder: Path, orchestration: str) -> list[Declared]:
    """Read the parameters from `compiled_meta.json`, or from an older build's debug script.

    A folder with neither has only their names, in the orchestration's text.
    """
    return _recorded(folder) or _unpacked(orchestration)


def _unpacked(orchestration: str) -> list[Declared]:
    found = {(kind, int(n)): name for name, kind, n in _UNPACKED.findall(orchestration)}
    in_order = sorted(found, key=lambda key: (key[0] == "scalar", key[1]))
    return [Declared(found[key], None, () if key[0] == "tensor" else None) for key in in_order]


def _recorded(folder: Path) -> list[Declared]:
    path = folder / (META if is_file(folder / META) else RUNNER)
    if not is_file(path):
        return []
    text = read_text(path)
    try:
        if path.name == META:
            return [_declared(each) for each in json.loads(text)["params"]]
        return [_assigned(*each) for each in _INPUT.findall(text)]
    except _MALFORMED as why:
        raise _unreadable(path, why) from None


def _declared(stated: dict[str, Any]) -> Declared:
    name, shape = re.sub(r"__ssa_v\d+$", "", stated["name"]), stated["shape"]
    if (element := format_named(stated["dtype"])) is None:
        raise UnsupportedError(f"the parameter {name} has the type {stated['dtype']}")
    if shape is None:
        return Declared(name, element, None)
    sizes = tuple(max(int(size), -1) for size in shape)
    return Declared(name, element, sizes, stated.get("direction") == "Out")


def _assigned(name: str, maker: str, sizes: str, dtype: str, comment: str) -> Declared:
    """Read a line that makes an input. It has 1 for each dynamic extent, and a comment then."""
    if not dtype:
        return Declared(name, None, None)
    shape = [int(size) for size in re.findall(r"\d+", sizes)]
    shape = [-1 if size == 1 and "dynamic" in comment else size for size in shape]
    declared = _declared({"name": name, "shape": shape, "dtype": dtype})
    return declared._replace(is_output=maker == "zeros")


def _unreadable(path: Path, why: Exception) -> InputError:
    reason = f"it lacks {why}" if isinstance(why, KeyError) else why
    return InputError(f"{path} is not as PyPTO writes it: {reason}")
