"""Redirects each front end to the card at the moment that a script imports it."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NamedTuple

from npusim.base.errors import Error, UnsupportedError
from npusim.integrations.card import Card


class Hook(NamedTuple):
    """Where one front end launches its kernels, and what redirects it."""

    name: str
    module: str
    """The front end's module whose import sets the hook off."""
    adapter: str
    """The module of this package whose `attach(module, card, patches)` then runs."""
    needs: tuple[str, ...]
    """The dotted names in `module` that the adapter leans on."""
    versions: str
    """The versions of the front end that are known to have those names."""
    is_stand_in: bool = False
    """Whether the adapter fills an empty module, in place of any that is installed."""


_TORCH = "torch 2.13"
HOOKS = (
    Hook("PTODSL", "ptodsl._runtime.launch", "ptodsl", ("LaunchHandle",), "PTODSL of ptoas 0.60"),
    Hook(
        "pto-dsl", "ptodsl.compiler.jit", "pto_dsl", ("JitWrapper", "to_ir_module"), "pto-dsl 0.1.2"
    ),
    Hook(
        "PyPTO",
        "pypto",
        "pypto.hook",
        ("runtime.execute_compiled", "runtime.runner.execute_compiled"),
        "hw-native-sys/pypto of August 2026 (e2d0f78)",
    ),
    Hook("torch", "torch", "torch_npu", (), _TORCH),
    Hook("torch", "torch_npu", "torch_npu", (), _TORCH, is_stand_in=True),
)


class Patches:
    """The changes that one hook makes to a front end, which are undone when the script ends."""

    def __init__(self, hook: Hook, card: Card, undo: ExitStack) -> None:
        self._hook = hook
        self._card = card
        self.undo = undo

    def require(self, owner: object, *names: str) -> None:
        """Check that an object has some dotted names, or else say which versions have them."""
        for name in names:
            found = owner
            for part in name.split("."):
                if not hasattr(found, part):
                    where = getattr(owner, "__name__", type(owner).__name__)
                    raise self._lacking(f"{where}.{name}")
                found = getattr(found, part)

    def _lacking(self, name: str) -> Error:
        message = f"this {self._hook.name} has no {name}, which npusim needs"
        return self._card.refuse(UnsupportedError(message, hint=f"use {self._hook.versions}"))

    def replace(self, owner: object, name: str, value: object) -> None:
        """Set an attribute of a module or a class."""
        if name in vars(owner):
            self.undo.callback(setattr, owner, name, vars(owner)[name])
        else:
            self.undo.callback(delattr, owner, name)
        setattr(owner, name, value)


@contextmanager
def hooked(card: Card, hooks: Sequence[Hook] = HOOKS) -> Iterator[None]:
    """Send the launches of every front end that the block imports, or has imported, to a card."""
    with ExitStack() as undo:
        finder = _Finder(card, hooks, undo)
        sys.meta_path.insert(0, finder)
        undo.callback(sys.meta_path.remove, finder)
        for module in list(filter(None, map(sys.modules.get, finder.hooks))):
            finder.apply(module)
        yield


class _Finder:
    """Finds a hooked module as Python would, and applies its hook once it has run."""

    def __init__(self, card: Card, hooks: Sequence[Hook], undo: ExitStack) -> None:
        self.hooks = {hook.module: hook for hook in hooks}
        self._card = card
        self._undo = undo

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.hooks:
            return None
        if self.hooks[name].is_stand_in:
            self._undo.callback(sys.modules.pop, name, None)
            return ModuleSpec(name, _Loader(_Empty(), self), is_package=True)
        others = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, self)
        return spec

    def apply(self, module: ModuleType) -> None:
        hook = self.hooks[module.__name__]
        patches = Patches(hook, self._card, self._undo)
        patches.require(module, *hook.needs)
        import_module(f"npusim.integrations.{hook.adapter}").attach(module, self._card, patches)


class _Empty(Loader):
    """Makes a module with nothing in it."""

    def exec_module(self, module: ModuleType) -> None:
        pass


class _Loader(Loader):
    """Leaves everything to a module's own loader, and then has the hook applied."""

    def __init__(self, loader: Loader, finder: _Finder) -> None:
        self._loader = loader
        self._finder = finder

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        self._finder.apply(module)
