"""Builds small Linx kernels from assembly text and runs them."""

import tempfile
from pathlib import Path

import numpy as np

import npusim
from npusim.isa.linx.assembler import assemble

JUNE, AUGUST, LATEST = "2026-06", "2026-08", "0.58.3"
DTYPES = {
    "float64": "FP64",
    "float32": "FP32",
    "float16": "FP16",
    "bfloat16": "BF16",
    "float8_e4m3fn": "e4m3",
    **{f"int{bits}": f"S{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
}
RETURN = "C.BSTART.STD RET\nc.setc.tgt ra\nC.BSTOP"


def random(shape, dtype="float32", low=-4, high=4, seed=0):
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind in "iu":
        return rng.integers(max(low, np.iinfo(dtype).min), high, shape).astype(dtype)
    return rng.uniform(low, high, shape).astype(dtype)


def run(text, *args, generation=LATEST, bodies="", target=None, settings=None, **options):
    """Call `text` as a function of `args`."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "kernel.elf"
        path.write_bytes(assemble(f"kernel:\n{text}\n{RETURN}\n{bodies}\n", generation))
        kernel = npusim.load(path, target=target, settings=settings)
        return kernel.run(*args, entry="kernel", **options)


def dims(*values):
    return "\n".join(f"B.DIM zero, {value}, ->lb{n}" for n, value in enumerate(values))


def bind(sources=(), results=(), generation=LATEST, mask="1111"):
    """The B.IOT lines for any number of sources and results."""
    sources, results, lines = list(sources), list(results), []
    while sources or results:
        pair, sources = sources[:2], sources[2:]
        result = f", ->{results.pop(0)}" if results and not sources else ""
        last = "" if sources or results else ", last"
        names = f"[{', '.join(pair)}]" if generation == JUNE else ", ".join([*pair, f"mask={mask}"])
        lines.append(f"B.IOT {names}{last}{result}")
    return "\n".join(lines)


def transfer(function, register, array, tile, generation=LATEST, layout=None, pitch=None, **more):
    """A TLOAD or TSTORE of a whole row-major array. `tile` is its B.IOT or B.IOS."""
    rows, columns = array.shape
    stride = columns if generation == AUGUST else columns * array.itemsize
    return f"""
        C.BSTART.STD
        addi zero, {stride}, ->x0
        BSTART.TLSU {function}, {more.get("dtype") or DTYPES[array.dtype.name]}
        {f"B.DATR {layout}.normal, {more.get('pad', 'Null')}" if layout else ""}
        {dims(columns * more.get("packed", 1), rows, pitch or columns * more.get("packed", 1))}
        {tile}
        B.IOR [{register},x0],[]
    """


def load(register, array, result="t<8KB>", generation=LATEST, **more):
    return transfer("TLOAD", register, array, bind([], [result], generation), generation, **more)


def store(register, array, source="t#1", generation=LATEST, **more):
    return transfer("TSTORE", register, array, bind([source], [], generation), generation, **more)


def block(start, inputs, *outputs, shape=None, header="", scalars=(), loads=None, **options):
    """Load `inputs`, run one block on them, and store its results into `outputs`."""
    count, arrays = len(inputs), [*inputs, *outputs]
    registers = [f"a{len(arrays) + n}" for n in range(len(scalars))]
    text = [load(f"a{n}", array, **(loads or {}).get(n, {})) for n, array in enumerate(inputs)]
    text += [f"BSTART.{start}", header, dims(*(arrays[0].shape[::-1] if shape is None else shape))]
    text += [bind([f"t#{count - n}" for n in range(count)], ["u<8KB>"] * len(outputs))]
    text += [f"B.IOR [{','.join(registers)}],[]" if scalars else ""]
    text += [store(f"a{count + n}", out, f"u#{len(outputs) - n}") for n, out in enumerate(outputs)]
    return run("\n".join(text), *arrays, *scalars, **options)


def bits(value, dtype):
    """A scalar as a register holds it."""
    array = np.array(value, dtype)
    return int(array.view(f"u{array.itemsize}"))


def simt(body, *args, shape, kind="MPAR", header="", **options):
    """Run one SIMT block whose ri0, ri1 and so on are `args`."""
    registers = [f"a{n}" for n in range(len(args))]
    inputs = [f"B.IOR [{','.join(registers[n : n + 3])}],[]" for n in range(0, len(args), 3)]
    text = "\n".join([f"BSTART.{kind} VS16", header, *inputs, dims(*shape), "B.TEXT body"])
    return run(text, *args, generation=JUNE, bodies=f"body:\n{body}\nL.BSTOP", **options)
