"""TileLang's target `pto`, which generates PTODSL and then a host library that launches it."""

from collections.abc import Iterator, Sequence
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType, SimpleNamespace
from typing import Any

from npusim.base.errors import UnsupportedError
from npusim.integrations.card import Card
from npusim.integrations.hooks import Patches

_NEEDS = {
    "backend.module": ("BackendModule.resolve_execution_backend",),
    "contrib.pto_toolchain": ("compile_ptodsl_to_pto", "resolve_pto_options"),
    "jit.adapter.pto.libgen": ("PTOLibraryGenerator.compile_lib", "PTOLibraryGenerator.load_lib"),
    "jit.adapter.pto.wrapper": (
        "TLPTOSourceWrapper._generate_host_source",
        "TLPTOSourceWrapper._host_argument_infos",
    ),
}
_GRID = ("blockIdx.x", "blockIdx.y", "blockIdx.z")


def attach(module: ModuleType, card: Card, patches: Patches) -> None:
    """Choose the launcher that is written in Python, and give it a library that calls the card."""
    backends, toolchain, libgen, wrapper = (
        patches.require_module(f"tilelang.{name}", *needs) for name, needs in _NEEDS.items()
    )
    resolve = backends.BackendModule.resolve_execution_backend
    generate = wrapper.TLPTOSourceWrapper._generate_host_source
    hosts: dict[str, _Host] = {}

    def resolve_execution_backend(backend: Any, requested: str | None, target: Any) -> Any:
        if backend.name == "ascend":
            hint = 'give it target="pto", or set TILELANG_DEFAULT_TARGET=pto'
            raise card.refuse(UnsupportedError("TileLang's target ascend emits C++", hint=hint))
        return resolve(backend, "pto" if backend.name == "pto" else requested, target)

    def generate_host_source(source: Any, function: Any, names: Any, calls: Any) -> str:
        code = generate(source, function, names, calls)
        parameters, aliases = source._host_argument_infos(function)
        hosts[code] = _Host(module.tvm, parameters, aliases, calls)
        return code

    def compile_lib(generator: Any, timeout: float | None = None) -> None:
        arch, flags = toolchain.resolve_pto_options()
        with TemporaryDirectory(prefix="npusim-") as folder:
            python, pto = Path(folder, "kernel.py"), Path(folder, "kernel.pto")
            names = generator.pto_kernel_names
            toolchain.compile_ptodsl_to_pto(generator.pto_kernel_source, names, python, pto)
            text = pto.read_text(encoding="utf-8")
        flags = [f"--pto-arch={arch}", *flags]
        compiled = card.compile(text, f"{names[0]}.pto", card.machine(arch), flags)
        host = hosts.pop(generator.lib_code)

        def call(*args: Any) -> int:
            for entry, blocks, given in host.launches(args):
                if blocks:
                    card.launch_by_address(compiled, given, entry, blocks)
            return 0

        library = SimpleNamespace(init=lambda: 0, get_last_error=lambda: b"", call=call)
        generator.load_lib = lambda lib_path=None: library

    patches.replace(backends.BackendModule, "resolve_execution_backend", resolve_execution_backend)
    patches.replace(wrapper.TLPTOSourceWrapper, "_generate_host_source", generate_host_source)
    patches.replace(libgen.PTOLibraryGenerator, "compile_lib", compile_lib)
    # Its cache holds libraries for a card, which must be neither loaded nor replaced.
    patches.replace(type(module.env), "is_cache_enabled", lambda env: False)


class _Host:
    """Does what TileLang's generated host function would: work out each launch's arguments."""

    def __init__(self, tvm: Any, parameters: Any, aliases: Any, calls: Any) -> None:
        self._tvm = tvm
        names = [each["name"] for each in parameters]
        self._positions = {alias: names.index(each["name"]) for alias, each in aliases.items()}
        self._calls = calls

    def launches(self, args: Sequence[Any]) -> Iterator[tuple[str, int, list[Any]]]:
        """Yield the entry, the blocks and the arguments of each launch, given ctypes values."""
        values = {name: args[at].value or 0 for name, at in self._positions.items()}
        for call in self._calls:
            tagged = zip(call.kernel.launch_param_tags, call.launch_args, strict=True)
            blocks = prod(self._value(size, values) for tag, size in tagged if tag in _GRID)
            yield call.kernel.name, blocks, [self._value(a, values) for a in call.function_args]

    def _value(self, expression: Any, values: dict[str, Any]) -> Any:
        """Evaluate one of TVM's expressions of the host function's parameters."""
        tirx = self._tvm.tirx
        if isinstance(expression, tirx.Var):
            return values[expression.name]
        free = tirx.analysis.undefined_vars(expression)
        known = {each: tirx.const(values[each.name], each.dtype) for each in free}
        folded = tirx.stmt_functor.substitute(expression, known)
        return self._tvm.arith.Analyzer().simplify(folded).value
