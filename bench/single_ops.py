"""Kernels that run one tile op, once or back to back."""

from writer import ACCUMULATOR, NZ, ZN, ZZ, Function, Shape, Value, module

TWO_TILES = ["tadd", "tsub", "tmul", "tdiv", "tmax", "tmin", "tand", "tor"]
WITH_SCALAR = ["tadds", "tmuls", "tdivs", "tmaxs", "tmins", "tlrelu"]
SPACES = {"ub": "vec", "l1": "mat", "l0a": "left", "l0b": "right", "l0c": "acc"}
PRECISE = "{precisionType = #pto<recip_precision high_precision>}"
TWO = {"i16": 2, "i32": 2, "f16": 2.0, "f32": 2.0}

Call = tuple[str, list[int | Value], Value]


def single_op(target: str, op: str, element: str, shape: str, repeats: int) -> tuple[str, str]:
    """The text for a row of `published.toml`, and the name of the op in it."""
    sizes, _, pitch = shape.partition("/")
    rows, cols, *rest = map(int, sizes.split("x"))
    kind = "cube" if op == "tmatmul" or "l1" in op or "l0" in op else "vector"
    kernel = Function("op", kind, **({"gm": element} if "gm" in op else {}))
    if op == "tmatmul":
        name, inputs, output = _product(kernel, element, rows, cols, *rest)
    elif "_" in op:
        name, inputs, output = _transfer(kernel, op, element, (rows, cols))
    else:
        name, inputs, output = _vector(kernel, op, element, (rows, cols), int(pitch or cols))
    with kernel.loop(repeats):
        kernel.op(name, inputs, output, PRECISE if op.endswith("-hp") else "")
    return module(target, kernel), f"pto.{name}"


def _product(kernel: Function, element: str, m: int, k: int, n: int) -> Call:
    left, right = (
        kernel.tile("left", (m, k), element, ZZ),
        kernel.tile("right", (k, n), element, ZN),
    )
    return "tmatmul", [left, right], kernel.tile("acc", (m, n), "f32", ACCUMULATOR)


def _transfer(kernel: Function, route: str, element: str, shape: Shape) -> Call:
    source, target, *reshaped = route.split("_")
    l1_layout = {"l0a": NZ, "l0b": ZN}.get(target, NZ if reshaped else "")
    layouts = {"l1": l1_layout, "l0a": ZZ, "l0b": ZN, "l0c": ACCUMULATOR}

    def operand(space: str) -> Value:
        if space == "gm":
            return kernel.part(kernel.matrix("gm", shape), (0, 0), shape)
        return kernel.tile(SPACES[space], shape, element, layouts.get(space, ""))

    if source == "l1":
        return "textract", [operand(source), 0, 0], operand(target)
    name = "tload" if source == "gm" else "tstore" if target == "gm" else "tmov"
    return name, [operand(source)], operand(target)


def _vector(kernel: Function, op: str, elements: str, shape: Shape, pitch: int) -> Call:
    rows, cols = shape
    source, _, target = elements.partition("-")

    def tile(element: str, packed: int = 1) -> Value:
        if element.endswith("x2"):
            packed = 2
        type = f"!pto.{element}" if element.endswith(("x2", "hif8")) else element
        width = -(-pitch // packed // 32) * 32 if packed > 1 else pitch
        return kernel.tile("vec", (rows, width), type, f"valid={rows}x{cols // packed}")

    inputs: list[int | Value] = [] if op == "texpands" else [tile(source)]
    if op in TWO_TILES:
        inputs.append(second := tile(source))
        return op, inputs, second  # three of the largest tiles would not fit in UB
    if op in WITH_SCALAR or op == "texpands":
        inputs.append(kernel.constant(TWO[source], source))
    elif op == "tsel":
        inputs = [tile("i8", packed=8), *inputs, tile(source), kernel.tile("vec", (1, 16), "i32")]
    return op.removesuffix("-hp"), inputs, tile(target or source)
