"""How much faster an elementwise vector loop over 64 KiB runs batched than stepped."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from measure import exit_code, seconds

import npusim

ELEMENTS = 16384
LAUNCHES = 50
TARGET = 10

KERNEL = f"""
!ub = !pto.ptr<f32, ub>
!gm = !pto.ptr<f32, gm>
!v = !pto.vreg<64xf32>
!m = !pto.mask<b32>
module attributes {{pto.target_arch = "a5", pto.kernel_kind = #pto.kernel_kind<vector>}} {{
  func.func @silu(%data: !gm) attributes {{pto.kernel}} {{
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c64 = arith.constant 64 : index
    %launches = arith.constant {LAUNCHES} : index
    %end = arith.constant {ELEMENTS} : index
    %count = arith.constant {ELEMENTS} : i32
    %zero = arith.constant 0 : i64
    %once = arith.constant 1 : i64
    %bytes = arith.constant {4 * ELEMENTS} : i64
    %one = arith.constant 1.0 : f32
    %x = pto.castptr %zero : i64 -> !ub
    %y = pto.castptr %bytes : i64 -> !ub
    pto.mte_gm_ub %data, %x, %zero, %bytes nburst(%once, %bytes, %bytes)
        : !gm, !ub, i64, i64, i64, i64, i64
    pto.barrier <PIPE_ALL>
    scf.for %launch = %c0 to %launches step %c1 {{
      pto.vecscope {{
        %none = scf.for %i = %c0 to %end step %c64 iter_args(%left = %count) -> (i32) {{
          %m, %next = pto.plt_b32 %left : i32 -> !m, i32
          %v = pto.vlds %x[%i] : !ub -> !v
          %negated = pto.vneg %v, %m : !v, !m -> !v
          %power = pto.vexp %negated, %m : !v, !m -> !v
          %divisor = pto.vadds %power, %one, %m : !v, f32, !m -> !v
          %result = pto.vdiv %v, %divisor, %m : !v, !v, !m -> !v
          pto.vsts %result, %y[%i], %m : !v, !ub, !m
          scf.yield %next : i32
        }}
      }}
    }}
    pto.barrier <PIPE_ALL>
    pto.mte_ub_gm %y, %data, %bytes nburst(%once, %bytes, %bytes) : !ub, !gm, i64, i64, i64, i64
    return
  }}
}}
"""


def main() -> int:
    """Print both speeds, and fail if the target is missed or either result is wrong."""
    x = np.random.default_rng(0).normal(size=ELEMENTS).astype(np.float32)
    times = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "silu.pto")
        path.write_text(KERNEL, encoding="utf-8")
        for name, batch in (("stepped", False), ("batched", True)):
            kernel, data = npusim.load(path, settings={"vector.batch": batch}), x.copy()
            kernel.run(data)
            if not np.array_equal(data, x / (np.exp(-x) + 1)):
                sys.exit(f"the {name} run disagrees with NumPy")
            times[name] = seconds(partial(kernel.run, data)) / LAUNCHES
            print(f"{name} {times[name] * 1e6:6.0f} us a loop")
    ratio = times["stepped"] / times["batched"]
    print(f"batching is {ratio:.1f} times as fast (target: {TARGET})")
    return exit_code(within_limits=ratio >= TARGET)


if __name__ == "__main__":
    sys.exit(main())
