"""Reading a peer's memory through UB and by SDMA, against two A2/A3 devices.

The measurements are those of kernels/manual/a2a3/tget_bandwidth/README.md in
hw-native-sys/pto-isa (3186c38), whose "cycles" are read as ticks of the 50 MHz system counter.
Like them, each figure here is one more trip of a loop, so the launch and the set-up drop out.
The link's figures and `sdma.wake_cycles` were fitted to these rows.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import npusim

TARGET = 0.15
TICKS_PER_US = 50
MEASURED_TICKS = {  # KiB: through UB, by SDMA
    4: (36.28, 136.51),
    16: (149.98, 161.40),
    64: (579.62, 277.25),
    256: (2409.72, 745.54),
    1024: (9317.93, 2624.24),
    4096: (37924.12, 10273.68),
}
ROUTES = {
    "through UB": "pto.comm.tget(%to, %from, buf(%stage) : !view, !view, !stage)",
    "by SDMA": """
        %event = pto.comm.tget_async(%to, %from, %session : !view, !view, !session) -> !event
        %done = pto.comm.wait_async_event(%event, %session : !event, !session) -> i1""",
}
KERNEL = """
!view = !pto.tensor_view<{count}xf32>
!stage = !pto.tile_buf<vec, 1x1024xf32>
!scratch = !pto.tile_buf<vec, 1x256xi8>
!session = !pto.async_session
!event = !pto.async_event
module attributes {{pto.target_arch = "a3", pto.kernel_kind = #pto.kernel_kind<vector>}} {{
  func.func @read(%dst: !pto.ptr<f32>, %src: !pto.ptr<f32>, %workspace: !pto.ptr<i8>,
                  %trips: index) {{
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %count = arith.constant {count} : index
    %to = pto.make_tensor_view %dst, shape = [%count], strides = [%c1] : !view
    %from = pto.make_tensor_view %src, shape = [%count], strides = [%c1] : !view
    %stage = pto.alloc_tile : !stage
    %scratch = pto.alloc_tile : !scratch
    %session = pto.comm.build_async_session(%scratch, %workspace : !scratch, !pto.ptr<i8>)
        -> !session
    scf.for %trip = %c0 to %trips step %c1 {{
      {read}
      pto.barrier <PIPE_ALL>
    }}
    return
  }}
}}
"""


def microseconds(kib: int, read: str) -> float:
    """The time of rank 0's second read of rank 1's window."""
    count = kib * 1024 // 4
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "read.pto"
        path.write_text(KERNEL.format(count=count, read=read), encoding="utf-8")
        kernel = npusim.load(path)
    source = np.arange(2 * count, dtype=np.float32).reshape(2, count)
    times = []
    for trips in (1, 2):
        target = np.zeros_like(source)
        buffers = npusim.PerRank(target), npusim.Window(source).on(1), npusim.SdmaWorkspace(1)
        result = kernel.run(*buffers, npusim.PerRank([trips, 0]), timing=True, sync="explicit")
        np.testing.assert_array_equal(target[0], source[1])
        times.append(result.time_us or 0)
    return times[1] - times[0]


def crossover() -> int:
    """The smallest multiple of 4 KiB at which SDMA is the faster."""
    staged, by_engine = ROUTES.values()
    sizes = range(4, max(MEASURED_TICKS), 4)
    return next(kib for kib in sizes if microseconds(kib, by_engine) < microseconds(kib, staged))


def main() -> int:
    """Print the table, and fail if the mean error is over the target."""
    print(f"{'KiB':>5}  {'route':<10}  {'measured us':>11}  {'npusim us':>9}  {'error':>6}")
    errors = []
    for kib, measurements in MEASURED_TICKS.items():
        for (route, read), ticks in zip(ROUTES.items(), measurements, strict=True):
            measured, simulated = ticks / TICKS_PER_US, microseconds(kib, read)
            errors.append(simulated / measured - 1)
            print(f"{kib:5}  {route:<10}  {measured:11.2f}  {simulated:9.2f}  {errors[-1]:+6.1%}")
    mean = float(np.mean(np.abs(errors)))
    print(f"mean error {mean:.1%} (target {TARGET:.0%})")
    print(f"SDMA overtakes staging at {crossover()} KiB; on silicon, between 16 and 64 KiB")
    return int(mean > TARGET)


if __name__ == "__main__":
    sys.exit(main())
