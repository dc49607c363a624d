"""Small packages with the names that the hooks lean on, and a kernel for them to launch."""

import linecache
import sys
from pathlib import Path
from textwrap import dedent

import pytest

PTODSL = {
    "ptodsl/__init__.py": """
        from types import SimpleNamespace
        from ._runtime.launch import LaunchHandle

        class Traced:
            def __init__(self, text, mode="auto", insert_sync=None, target="a5"):
                self.mlir_text = lambda: text
                self._module_spec = SimpleNamespace(function_name="copy", target_arch=target,
                                                    mode=mode, insert_sync=insert_sync, backend="vpto")
            def __getitem__(self, launch):
                return LaunchHandle(self, launch[0])
    """,
    "ptodsl/_runtime/__init__.py": "",
    "ptodsl/_runtime/launch.py": """
        class LaunchHandle:
            def __init__(self, compiled, grid):
                self._compiled, self._grid = compiled, grid
            def __call__(self, *args):
                raise OSError("there is no card")
    """,
}
PTO_DSL = {
    "ptodsl/__init__.py": "from .compiler.jit import JitWrapper",
    "ptodsl/compiler/__init__.py": "",
    "ptodsl/compiler/jit.py": """
        import inspect

        def to_ir_module(*, meta_data):
            return lambda fn: fn.__doc__

        class JitWrapper:
            def __init__(self, fn, block_dim):
                self._fn, self._sig, self._block_dim = fn, inspect.signature(fn), block_dim
                self._meta_data, self._enable_insert_sync = None, True
            def __call__(self, *args, stream_ptr=None):
                raise OSError("there is no card")
    """,
}

COPY = """
!matrix = !pto.tensor_view<?x64xf32>
!rows = !pto.partition_tensor_view<8x64xf32>
!tile = !pto.tile_buf<vec, 8x64xf32>
func.func @copy(%x: !pto.ptr<f32>, %y: !pto.ptr<f32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c64 = arith.constant 64 : index
  %block = pto.get_block_idx
  %index = arith.index_cast %block : i64 to index
  %row = arith.muli %index, %c8 : index
  %x_all = pto.make_tensor_view %x, shape = [%n, %c64], strides = [%c64, %c1] : !matrix
  %y_all = pto.make_tensor_view %y, shape = [%n, %c64], strides = [%c64, %c1] : !matrix
  %from = pto.partition_view %x_all, offsets = [%row, %c0], sizes = [%c8, %c64] : !matrix -> !rows
  %to = pto.partition_view %y_all, offsets = [%row, %c0], sizes = [%c8, %c64] : !matrix -> !rows
  %tile = pto.alloc_tile : !tile
  pto.tload ins(%from : !rows) outs(%tile : !tile) loc("source.py":2:0)
  // SYNC
  pto.tstore ins(%tile : !tile) outs(%to : !rows) loc("source.py":3:0)
  return
}
"""
"""Each block copies eight rows. It has no sync, and its lines come from `SOURCE`."""
SOURCE = "def copy(x, y):\n    tile = load(x)\n    store(tile, y)\n"
WAIT = "pto.wait_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID0>]"
SET = WAIT.replace("wait", "set")
PRELUDE = f"""
import numpy as np
from ptodsl import Traced
COPY = {COPY!r}
HANG = COPY.replace("// SYNC", {WAIT!r})
x = np.arange(16 * 64, dtype=np.float32)
y = np.zeros_like(x)
"""

PTOAS = f"""#!{sys.executable}
import re, sys
*flags, source, _, output = sys.argv[1:]
with open(__file__ + ".log", "a") as log:
    print(*flags, file=log)
text = re.sub(r" loc\\(.*", "", open(source).read())
if "REFUSE" in text:
    sys.exit("kernel.pto:3:1: error: no such tile")
if "--enable-insert-sync" in flags and "FORGET" not in text:
    text = text.replace("// SYNC", "{SET}\\n{WAIT}")
open(output, "w").write("// lowered\\n" + text)
"""
"""Drops locations and inserts a flag, as the real one would. It logs each call."""


def write(files, folder=Path()):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(dedent(text))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working folder with no `ptoas` in reach. What is imported from it is forgotten."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "bin" / "python"))
    for name in ("PTOAS_BIN", "PTOAS_ROOT"):
        monkeypatch.delenv(name, raising=False)
    write({"source.py": SOURCE})
    linecache.clearcache()
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]
