"""A GEMM with the tiling of pto-isa's tuned kernels: f16 on A3, or MX fp8 on A5.

Each core makes 128x256 tiles of `c = a b^T`. L1 holds two panels of four slices of K, L0A and L0B
hold two slices, and L0C holds one tile.
"""

from writer import ACCUMULATOR, NN, NZ, ZN, ZZ, Function, Value, module

ROWS, COLS, SLICES = 128, 256, 4
GROUP = 32
"""Elements to an MX scale."""
PRIMED = [("MTE1", "MTE2"), ("M", "MTE1")]


def gemm(size: int, grid: tuple[int, int], *, mx: bool = False, passes: int = 1) -> str:
    """The kernel for square matrices on a grid of cores. It does all its work `passes` times."""
    return module("a5" if mx else "a3", _Gemm(size, grid, mx, passes).kernel)


class _Gemm:
    def __init__(self, size: int, grid: tuple[int, int], mx: bool, passes: int) -> None:
        self.mx, self.slice = mx, 128 if mx else 64
        self.panel = panel = SLICES * self.slice
        element = "f8E4M3FN" if mx else "f16"
        scales = {"a_scales": "ui8", "b_scales": "ui8"} if mx else {}
        result = "bf16" if mx else "f32"
        self.kernel = k = Function("gemm", "cube", c=result, a=element, b=element, **scales)
        self.a, self.b = k.matrix("a", (size, size)), k.matrix("b", (size, size), by_column=True)
        self.l1a = [k.tile("mat", (ROWS, panel), element, NZ) for _ in range(2)]
        self.l1b = [k.tile("mat", (panel, COLS), element, ZN) for _ in range(2)]
        self.l0a = [k.tile("left", (ROWS, self.slice), element, NZ if mx else ZZ) for _ in range(2)]
        self.l0b = [k.tile("right", (self.slice, COLS), element, ZN) for _ in range(2)]
        self.total = k.tile("acc", (ROWS, COLS), "f32", ACCUMULATOR)
        if mx:
            self._make_room_for_scales(size)
        self._tiles(size, grid, passes)

    def _make_room_for_scales(self, size: int) -> None:
        """Scales come with each panel, already in fragments, so one panel's are contiguous."""
        k, groups = self.kernel, self.panel // GROUP
        self.a_scales = k.matrix("a_scales", (size * size // self.panel, groups))
        self.b_scales = k.matrix("b_scales", (groups, size * size // self.panel), by_column=True)
        left, right, narrow = f"{ZZ}, fractal=32", f"{NN}, fractal=32", groups // SLICES
        self.size = size
        self.l1as = [k.tile("mat", (ROWS, groups), "ui8", left) for _ in range(2)]
        self.l1bs = [k.tile("mat", (groups, COLS), "ui8", right) for _ in range(2)]
        self.l0as = [k.tile("scaling", (ROWS, narrow), "ui8", left) for _ in range(2)]
        self.l0bs = [k.tile("scaling", (narrow, COLS), "ui8", right) for _ in range(2)]
        for operand, scales in zip(self.l0a + self.l0b, self.l0as + self.l0bs, strict=True):
            k.op("tget_scale_addr", [operand], scales)

    def _tiles(self, size: int, grid: tuple[int, int], passes: int) -> None:
        k, (height, width) = self.kernel, (size // cores for cores in grid)
        c, core = k.matrix("c", (size, size)), k.query("block_idx")
        top = k.arith("muli", k.arith("remsi", core, grid[0]), height)
        left = k.arith("muli", k.arith("divsi", core, grid[0]), width)
        self._prime("set")
        with k.loop(passes), k.loop(height, ROWS) as down, k.loop(width, COLS) as across:
            row, col = k.arith("addi", top, down), k.arith("addi", left, across)
            with k.loop(size, 2 * self.panel) as start:
                for half in range(2):
                    self._load(half, row, col, k.arith("addi", start, half * self.panel))
                    for number in range(SLICES):
                        self._extract(half, number)
                        self._multiply(number % 2, start if half == number == 0 else None)
            k.flag("set wait", "M", "FIX")
            k.op("tstore", [self.total], k.part(c, (row, col), (ROWS, COLS)))
            k.flag("set wait", "FIX", "M")
        self._prime("wait")

    def _prime(self, verb: str) -> None:
        for source, target in PRIMED:
            for half in range(2):
                self.kernel.flag(verb, source, target, half)

    def _load(self, half: int, row: Value, col: Value, start: Value) -> None:
        k, groups = self.kernel, self.panel // GROUP
        k.flag("wait", "MTE1", "MTE2", half)
        k.op("tload", [k.part(self.a, (row, start), (ROWS, self.panel))], self.l1a[half])
        if self.mx:
            base = k.arith("muli", k.arith("divsi", start, self.panel), self.size)
            a_part = k.part(self.a_scales, (k.arith("addi", base, row), 0), (ROWS, groups))
            b_part = k.part(self.b_scales, (0, k.arith("addi", base, col)), (groups, COLS))
            k.op("tload", [a_part], self.l1as[half])
            k.op("tload", [b_part], self.l1bs[half])
        k.flag("set", "MTE2", "MTE1", 0)
        k.op("tload", [k.part(self.b, (start, col), (self.panel, COLS))], self.l1b[half])
        k.flag("set", "MTE2", "MTE1", 1)

    def _extract(self, half: int, number: int) -> None:
        k, side, at = self.kernel, number % 2, number * self.slice
        k.flag("wait", "M", "MTE1", side)
        k.flag("wait" * (number == 0), "MTE2", "MTE1", 0)
        k.op("textract", [self.l1a[half], 0, at], self.l0a[side])
        k.flag("wait" * (number == 0), "MTE2", "MTE1", 1)
        k.op("textract", [self.l1b[half], at, 0], self.l0b[side])
        if self.mx:
            k.op("textract", [self.l1as[half], 0, at // GROUP], self.l0as[side])
            k.op("textract", [self.l1bs[half], at // GROUP, 0], self.l0bs[side])
        k.flag("set" * (number == SLICES - 1), "MTE1", "MTE2", half)
        k.flag("set wait", "MTE1", "M", side)

    def _multiply(self, side: int, start: Value | None) -> None:
        """Adds to the tile, unless it is given the start of K and that is 0."""
        k, name, operands = self.kernel, "tmatmul", [self.l0a[side], self.l0b[side]]
        if self.mx:
            name = "tmatmul.mx"
            operands = [self.l0a[side], self.l0as[side], self.l0b[side], self.l0bs[side]]
        if start:
            k.line(f"scf.if {k.arith('cmpi eq,', start, 0).name} {{")
            k.op(name, operands, self.total)
            k.line("} else {")
        k.op(f"{name}.acc", [self.total, *operands], self.total)
        if start:
            k.line("}")
        k.flag("set", "M", "MTE1", side)
