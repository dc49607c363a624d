"""Predicted against published cycles on the AICore. docs/accuracy.md explains the groups."""

import math
import sys
import tempfile
import tomllib
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import attention
import functions
import streams
from gemm import GROUP, gemm
from single_ops import single_op
from writer import SIZES

from npusim.api.job import Job
from npusim.batch.calibrate import Predictor, Settings, fit
from npusim.machines import load_machine
from npusim.report.plot import Chart

STREAM = 256
"""The ops in a row of `a3-stream`."""
FOLDS = 4
MAX_FITTED_ROWS = 50
"""A fold is fitted to an even sample of the other rows if they are more than this."""

# From the READMEs of hw-native-sys/pto-isa's kernels/manual, in microseconds.
A3_GEMMS = {1536: 38.8, 6144: 1506.0, 7680: 3168.0}
A5_GEMMS = {2048: 38.3, 4096: 187.9, 6144: 602.0, 8192: 1474.9}
ATTENTION = {
    (1024, 1024): 20.96,
    (2048, 2048): 32.461,
    (4096, 4096): 88.902,
    (8192, 8192): 292.626,
    (128, 4096): 43.8,
    (128, 8192): 74.54,
    (256, 4096): 43.521,
    (256, 8192): 75.162,
    (512, 4096): 46.621,
    (512, 8192): 86.322,
    (1024, 4096): 64.461,
    (1024, 8192): 107.342,
}

# From the READMEs of the vendor's asc-devkit, examples/01_simd_cpp_api/05_best_practices, likewise.
BYPASSING_ADDS = {("a2", 48, 16384): 187.68, ("a5", 64, 21760): 182.04}
"""By target, blocks and the elements of a piece."""
SHARED_READS = {
    ("a2", "vec", 48): (539.42, 328.88),
    ("a2", "mat", 24): (278.56, 221.34),
    ("a5", "vec", 64): (342.29, 335.64),
    ("a5", "mat", 32): (369.99, 187.35),
}
"""By target, buffer and blocks: in the same order, and staggered."""
CONVERSIONS = {("a2", 48): (151.42, 144.0), ("a5", 64): (141.691, 140.403)}
"""By target and blocks: without a spare row, and with one."""
MHZ = {"a2": 1850, "a3": 1850, "a5": 1650, "910b2": 1800}

# From wang-chonghao/VfSimulator's regression suite: cycles by iterations, and for chains by
# (iterations, loops, length).
FUNCTIONS = {
    functions.silu: {16: 160, 64: 386, 96: 538},
    functions.swiglu: {96: 678},
    functions.gelu: {16: 187},
    functions.gelu_poly: {16: 446, 96: 2245},
}
CHAINS = {(128, 128, 4): 36641, (16, 1, 512): 21823, (64, 8, 64): 37281}

_PATHS = ("gm_ub", "gm_l1", "gm_l1_reshaped", "ub_gm", "l0c_gm")
_SLOW = ("exp_16", "divide_16", "shuffle", "interleave", "precise_divide", "precise_divide_16")
FITTED = {
    "a3-op": [f"transfer.{path}.{key}" for path in _PATHS for key in ("latency", "first_bytes")],
    "a5-op": ["vf.loop_cycles", *(f"vf.{kind}.interval" for kind in _SLOW)],
    "a5-vf": ["vf.registers"],
}
"""The figures that were fitted to each group."""
PUBLISHED = {"vf.registers": 68}
"""Where a refit starts. The others start 50% too high."""


class Row(NamedTuple):
    """A published figure, and a kernel that does the same work."""

    name: str
    cycles: float
    text: str
    span: str | None = None
    """The op whose duration was measured, if not the whole kernel's."""
    buffers: Sequence[int] = ()
    blocks: int = 1
    sync: str | None = None


def single_ops(group: str) -> Iterator[Row]:
    """A group of `published.toml`."""
    table = tomllib.loads(Path(__file__).with_name("published.toml").read_text())[group]
    for key, entries in table.items():
        op, element = key.split()
        for shape, cycles in (entry.split("=") for entry in entries.split()):
            repeats = STREAM if group.endswith("stream") else 1
            text, span = single_op(group[:2], op, element, shape, repeats)
            sizes = map(int, shape.split("x")) if "gm" in op else None
            buffers = [math.prod(sizes) * SIZES[element]] if sizes else []
            yield Row(f"{key} {shape}", float(cycles), text, span, buffers)


def vector_functions(_: str) -> Iterator[Row]:
    """Activations, and chains of additions."""
    for formula, runs in FUNCTIONS.items():
        for iterations, cycles in runs.items():
            text = functions.vector_function(formula, iterations)
            yield Row(f"{formula.__name__} {iterations}", cycles, text, "pto.vecscope")
    for (iterations, loops, length), cycles in CHAINS.items():
        text = functions.vector_function(functions.chain(length), iterations, loops)
        yield Row(f"chain {iterations}x{loops}x{length}", cycles, text, "pto.vecscope")


def a3_gemms(_: str) -> Iterator[Row]:
    """f16 on 24 cores."""
    for size, time in A3_GEMMS.items():
        buffers = [size * size * each for each in (4, 2, 2)]
        yield Row(str(size), time * MHZ["a3"], gemm(size, (4, 6)), None, buffers, 24)


def a5_gemms(_: str) -> Iterator[Row]:
    """MX fp8 on 32 cores."""
    for size, time in A5_GEMMS.items():
        buffers = [int(size * size * each) for each in (2, 1, 1, 1 / GROUP, 1 / GROUP)]
        yield Row(str(size), time * MHZ["a5"], gemm(size, (4, 8), mx=True), None, buffers, 32)


def attentions(_: str) -> Iterator[Row]:
    """One block for each 128 queries."""
    side, slot = attention.SIDE, attention.SLOTS * attention.TILE
    for (queries, keys), time in ATTENTION.items():
        buffers = [queries * side * 4, queries * side * 2, keys * side * 2, keys * side * 2]
        buffers += [queries * slot * each for each in (4, 2, 2)]
        text, cycles = attention.attention(queries, keys), time * MHZ["910b2"]
        yield Row(f"{queries}x{keys}", cycles, text, None, buffers, queries // side)


def uncached(_: str) -> Iterator[Row]:
    """Reads that bypass L2."""
    for (target, blocks, length), time in BYPASSING_ADDS.items():
        text, buffers = streams.bypassing_add(target, blocks, length)
        yield Row(f"{target} add", time * MHZ[target], text, None, buffers, blocks)
    for (target, space, blocks), times in SHARED_READS.items():
        for order, time in zip(("together", "staggered"), times, strict=True):
            text, buffers = streams.shared_read(
                target, space, blocks, staggered=order != "together"
            )
            name = f"{target} {space} {order}"
            yield Row(name, time * MHZ[target], text, None, buffers, blocks, "explicit")


def conversions(_: str) -> Iterator[Row]:
    """From ND to NZ through UB."""
    for (target, blocks), times in CONVERSIONS.items():
        for strips, time in zip(("dense", "spaced"), times, strict=True):
            text, buffers = streams.to_nz(target, blocks, spare_row=strips == "spaced")
            yield Row(f"{target} {strips}", time * MHZ[target], text, None, buffers, blocks, "auto")


GROUPS = {
    "a3-op": single_ops,
    "a3-stream": single_ops,
    "a3-gemm": a3_gemms,
    "a2-attention": attentions,
    "a5-op": single_ops,
    "a5-vf": vector_functions,
    "a5-gemm": a5_gemms,
    "uncached": uncached,
    "to-nz": conversions,
}


class Runner:
    """Rows whose kernels have been saved."""

    def __init__(self, rows: Sequence[Row], folder: Path) -> None:
        self.jobs = {}
        for number, row in enumerate(rows):
            path = folder / f"{number}.pto"
            path.write_text(row.text)
            args = [f"zeros:{size}xui8" for size in row.buffers]
            options = {"blocks": row.blocks, "values": False, "trace": row.span is not None}
            sync = {"sync": "explicit" if row.span else row.sync}
            self.jobs[row.name] = Job(kernel=str(path), args=args, options=options | sync)

    def cycles(self, row: Row, settings: Settings) -> float:
        """What npusim predicts with some figures changed."""
        result = replace(self.jobs[row.name], settings=settings).prepare().run()
        if result.errors or result.cycles is None:
            sys.exit(f"{row.name} failed: {result.errors}")
        spans = [each for each in result.timeline if each.name == row.span]
        return spans[-1].end - spans[0].start if row.span else result.cycles

    def cross_validate(self, rows: Sequence[Row], target: str, keys: Sequence[str]) -> list[float]:
        """Each row's error with figures fitted to the other folds."""
        machine, errors = load_machine(target), []
        start = machine.changed(
            {key: PUBLISHED.get(key, round(machine[key] * 1.5)) for key in keys}
        )
        for fold in range(FOLDS):
            seen = [row for number, row in enumerate(rows) if number % FOLDS != fold]
            seen = seen[:: math.ceil(len(seen) / MAX_FITTED_ROWS)]
            settings = fit(start, self._predictor(seen), [row.cycles for row in seen], keys)
            errors += [self.cycles(row, settings) / row.cycles - 1 for row in rows[fold::FOLDS]]
        return errors

    def _predictor(self, rows: Sequence[Row]) -> Predictor:
        return lambda settings: [self.cycles(row, settings) for row in rows]


def plot(target: str, points: dict[str, list[tuple[float, float]]]) -> None:
    """On logarithmic axes, where a perfect model lies on the diagonal."""
    ticks = [(power, f"{10**power:,}") for power in range(1, 8)]
    chart = Chart("measured cycles", ticks, "predicted cycles", ticks)
    chart.line([(1, 1), (7, 7)])
    for group, pairs in points.items():
        chart.series(group, [(math.log10(x), math.log10(y)) for x, y in pairs])
    chart.write(target)


def summary(errors: Sequence[float]) -> str:
    """The mean and the worst."""
    return f"mean {fmean(map(abs, errors)):5.1%}  worst {max(errors, key=abs):+6.1%}"


def main() -> None:
    """Print each group's error."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument("--rows", action="store_true", help="print every row")
    parser.add_argument("--cross-validate", action="store_true", help="refit on part of the rows")
    parser.add_argument("--plot", metavar="FILE", help="save an SVG")
    parser.add_argument("--quick", action="store_true", help="only show that each group works")
    args, points = parser.parse_args(), {}
    for unknown in set(args.groups) - set(GROUPS):
        parser.error(f"there is no group named {unknown}")
    for group in args.groups or GROUPS:
        rows = list(GROUPS[group](group))
        if args.quick:
            rows = sorted(rows, key=lambda row: row.cycles)[: FOLDS if group in FITTED else 1]
        with tempfile.TemporaryDirectory() as folder:
            runner = Runner(rows, Path(folder))
            points[group] = [(row.cycles, runner.cycles(row, {})) for row in rows]
            errors = [predicted / measured - 1 for measured, predicted in points[group]]
            print(f"{group:13}{len(rows):4} rows  {summary(errors)}", flush=True)
            if args.rows:
                for row, error in zip(rows, errors, strict=True):
                    print(f"  {row.name:36}{row.cycles:12,.0f}{error:+8.1%}")
            if args.cross_validate and group in FITTED:
                keys = FITTED[group][: 1 if args.quick else None]
                errors = runner.cross_validate(rows, group[:2], keys)
                print(f"  cross-validated       {summary(errors)}", flush=True)
    if args.plot:
        plot(args.plot, points)


if __name__ == "__main__":
    main()
