"""Wraps a few lines of micro-instructions in a kernel that copies arrays to UB and back."""

import re

import numpy as np

from tests.support import ELEMENTS, load_text

PITCH = 16384
_ALIASES = [
    *(
        f"!{e} = !pto.vreg<{256 // np.dtype(d).itemsize}x{e}>"
        for d, e in ELEMENTS.items()
        if "int" in d
    ),
    "!f32 = !pto.vreg<64xf32>",
    "!f16 = !pto.vreg<128xf16>",
    "!bf16 = !pto.vreg<128xbf16>",
    *(f"!b{bits} = !pto.mask<b{bits}>" for bits in (8, 16, 32)),
]


def random(shape, dtype=np.float32, seed=0, low=None, high=None):
    generator = np.random.default_rng(seed)
    if np.issubdtype(dtype, np.integer):
        info = np.iinfo(dtype)
        low, high = info.min if low is None else low, info.max if high is None else high
        return generator.integers(low, high, shape, dtype)
    return generator.uniform(-4 if low is None else low, high or 4, shape).astype(dtype)


def text_of(body, arrays, *, scope=True):
    """In `body`, each array is a UB pointer of its name, `%c7` is an index, `%c7_i32` an integer,
    `V<64xf32>` and `M<64>` are VMI types, and only the types of results need to be written."""
    body = re.sub(r"\bM<(\d+)>", r"!pto.vmi.mask<\1xpred>", body).replace("V<", "!pto.vmi.vreg<")
    parameters, head, tail = [], [], []
    for place, (name, array) in enumerate(arrays.items()):
        gm, ub = (f"!pto.ptr<{ELEMENTS[array.dtype.name]}, {space}>" for space in ("gm", "ub"))
        size = f"%c{array.nbytes}_i64"
        burst = f"{size} nburst(%c1_i64, {size}, {size})"
        parameters.append(f"%{name}_gm: {gm}")
        head.append(f"%{name} = pto.castptr %c{place * PITCH}_i64 : i64 -> {ub}")
        head.append(
            f"pto.mte_gm_ub %{name}_gm, %{name}, %c0_i64, {burst} : {gm}, {ub}{', i64' * 5}"
        )
        tail.append(f"pto.mte_ub_gm %{name}, %{name}_gm, {burst} : {ub}, {gm}{', i64' * 4}")
    lines = [
        *head,
        *(f'pto.{verb}_flag["PIPE_MTE2", "PIPE_V", "EVENT_ID0"]' for verb in ("set", "wait")),
        *(["pto.vecscope {", body, "}"] if scope else [body]),
        "pto.barrier <PIPE_ALL>",
        *tail,
    ]
    numbers = dict.fromkeys(re.findall(r"%c(\d+)(_i\d+)?\b", "\n".join(lines)))
    constants = [f"%c{n}{t} = arith.constant {n} : {t[1:] or 'index'}" for n, t in numbers]
    module = 'module attributes {pto.target_arch = "a5"} {'
    function = f"func.func @kernel({', '.join(parameters)}) attributes {{pto.kernel}} {{"
    return "\n".join([*_ALIASES, module, function, *constants, *lines, "return", "}", "}"])


def run(body, *, settings=None, options=None, scope=True, **arrays):
    """Update the arrays in place."""
    kernel = load_text(text_of(body, arrays, scope=scope), settings=settings)
    return kernel.run(*arrays.values(), **options or {})


def register(array):
    return f"!{ELEMENTS[array.dtype.name]}"


def apply(line, dtype, *inputs, active=None):
    """`%r`, where a line has the inputs as `%x`, `%y` and `%z` and the first lanes of `%x` as `%m`."""
    out = np.zeros(256 // np.dtype(dtype).itemsize, dtype)
    arrays = {f"{name}_ub": array for name, array in zip("xyz", inputs, strict=False)}
    bits = 8 * min(inputs[0].itemsize, 4) if inputs else 32
    body = [
        *(f"%{name[0]} = pto.vlds %{name}[%c0] : {register(a)}" for name, a in arrays.items()),
        f'%m = pto.pset_b{bits} "{"PAT_ALL" if active is None else f"PAT_VL{active}"}" : !b{bits}',
        line if " : " in line.splitlines()[-1] else f"{line} : {register(out)}",
        '%every = pto.pset_b8 "PAT_ALL" : !b8',
        "%octets = pto.vbitcast %r : !ui8",
        'pto.vsts %octets, %out[%c0], %every {dist = "NORM_B8"}',
    ]
    run("\n".join(body), **arrays, out=out)
    return out


def padded(values, lanes):
    return np.pad(values, (0, lanes - len(values)))
