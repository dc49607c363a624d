"""Flash attention on A2 with the tiling of pto-isa's tuned kernel, and ideal sync in each core.

A block takes 128 queries through the keys in tiles of 256. Scores, weights and partial results
pass between its cube and its two vector cores through rings in GM, four tiles ahead.
"""

from itertools import cycle

from writer import ACCUMULATOR, NZ, ZN, ZZ, Function, Value, module, tile_type

SIDE = 128
"""The size of a head, of a block's queries, and of each product."""
TILE, AHEAD, SLOTS = 256, 4, 8
HALF, STRIP = 64, 32
"""The rows of one vector core, and those that it has in UB at once."""
SCORES, WEIGHTS, MIXED = range(3)
"""Cross-core counters."""
SQUARE = (SIDE, SIDE)
POINTERS = {"out": "f32", "q": "f16", "k": "f16", "v": "f16"}
RINGS = {"scores": "f32", "weights": "f16", "mixed": "f32"}


def attention(queries: int, keys: int) -> str:
    """The two functions, unrolled over the keys."""
    cube, vector, tiles = _Cube(queries, keys), _Vector(queries), keys // TILE
    for tile in range(-AHEAD, tiles):
        for part in range(2):
            if tile + AHEAD < tiles:
                cube.score(tile + AHEAD, part)
                vector.weigh(tile + AHEAD, part)
            if tile >= 0:
                cube.mix(tile, part)
        if tile >= 0:
            vector.gather(tile)
    vector.finish()
    return module("a2", cube.kernel, vector.kernel)


class _Core:
    def __init__(self, kind: str, queries: int) -> None:
        self.kernel = k = Function(kind, kind, **POINTERS, **RINGS)
        self.row = k.arith("muli", k.query("block_idx"), SIDE)
        self._first_slot = k.arith("muli", self.row, SLOTS)
        widths = dict(zip(RINGS, (TILE, TILE, SIDE), strict=True))
        self._rings = {name: k.matrix(name, (queries * SLOTS, widths[name])) for name in RINGS}

    def slot(self, ring: str, tile: int, corner: tuple[int | Value, int], *shape: int) -> Value:
        k = self.kernel
        top = k.arith("addi", k.arith("addi", self._first_slot, tile % SLOTS * SIDE), corner[0])
        return k.part(self._rings[ring], (top, corner[1]), (shape[0], shape[1]))

    def sync(self, verb: str, pipe: str, counter: int) -> None:
        self.kernel.line(f"pto.sync.{verb} <PIPE_{pipe}>, {counter}")


class _Cube(_Core):
    def __init__(self, queries: int, keys: int) -> None:
        super().__init__("cube", queries)
        k = self.kernel

        def pair(space: str, element: str, layout: str) -> "cycle[Value]":
            return cycle([k.tile(space, SQUARE, element, layout) for _ in range(2)])

        self.k, self.v = k.matrix("k", (SIDE, keys), by_column=True), k.matrix("v", (keys, SIDE))
        self.q = k.tile("mat", SQUARE, "f16", NZ)
        self.keys, self.values, self.weights = (pair("mat", "f16", each) for each in (ZN, NZ, NZ))
        self.lefts, self.rights = pair("left", "f16", ZZ), pair("right", "f16", ZN)
        self.scores, self.mixed = (k.tile("acc", SQUARE, "f32", ACCUMULATOR) for _ in range(2))
        k.op("tload", [k.part(k.matrix("q", (queries, SIDE)), (self.row, 0), SQUARE)], self.q)

    def score(self, tile: int, part: int) -> None:
        k, keys = self.kernel, next(self.keys)
        k.op("tload", [k.part(self.k, (0, tile * TILE + part * SIDE), SQUARE)], keys)
        k.op("tmatmul", self._operands(self.q, keys), self.scores)
        k.op("tstore", [self.scores], self.slot("scores", tile, (0, part * SIDE), *SQUARE))
        if part:
            self.sync("set", "FIX", SCORES)

    def mix(self, tile: int, part: int) -> None:
        k, values, weights = self.kernel, next(self.values), next(self.weights)
        if not part:
            self.sync("wait", "MTE2", WEIGHTS)
        k.op("tload", [k.part(self.v, (tile * TILE + part * SIDE, 0), SQUARE)], values)
        k.op("tload", [self.slot("weights", tile, (0, part * SIDE), *SQUARE)], weights)
        if not part:
            k.op("tmatmul", self._operands(weights, values), self.mixed)
            return
        k.op("tmatmul.acc", [self.mixed, *self._operands(weights, values)], self.mixed)
        k.op("tstore", [self.mixed], self.slot("mixed", tile, (0, 0), *SQUARE))
        self.sync("set", "FIX", MIXED)

    def _operands(self, *sources: Value) -> list[Value]:
        operands = [next(self.lefts), next(self.rights)]
        for source, operand in zip(sources, operands, strict=True):
            self.kernel.op("textract", [source, 0, 0], operand)
        return operands


class _Vector(_Core):
    def __init__(self, queries: int) -> None:
        super().__init__("vector", queries)
        k, strip = self.kernel, (STRIP, TILE)
        self.queries = queries
        self.top = k.arith("muli", k.query("subblock_idx"), HALF)
        self.scores = [k.tile("vec", strip, "f32") for _ in range(2)]
        self.weights = [k.tile("vec", strip, "f16") for _ in range(2)]
        self.scratch = k.tile("vec", (STRIP, SIDE), "f32")
        self.sums = [k.tile("vec", (STRIP, SIDE), "f32") for _ in range(2)]
        self.mixed = [k.tile("vec", (STRIP, SIDE), "f32") for _ in range(2)]
        self.fresh, self.peaks, self.totals = self._numbers(), self._numbers(), self._numbers()
        self.decays = [self._numbers() for _ in range(AHEAD + 1)]
        for part in range(2):
            k.op("texpands", [k.constant(-30000.0, "f32")], self.peaks[part])
            k.op("texpands", [k.constant(0.0, "f32")], self.totals[part])

    def _numbers(self) -> list[Value]:
        """One number for each row of each strip."""
        return [self.kernel.tile("vec", (1, STRIP), "f32") for _ in range(2)]

    def _column(self, row: Value) -> Value:
        type = tile_type("vec", (STRIP, 1), "f32", "blayout=col_major")
        return self.kernel.value(f"pto.treshape {row.name} : {row.type} -> {type}", type)

    def _corner(self, part: int) -> tuple[Value, int]:
        return self.kernel.arith("addi", self.top, part * STRIP), 0

    def weigh(self, tile: int, part: int) -> None:
        k, scale = self.kernel, self.kernel.constant(SIDE**-0.5, "f32")
        scores, weights, fresh = self.scores[part], self.weights[part], self.fresh[part]
        peak, total = self.peaks[part], self.totals[part]
        decay = self.decays[tile % len(self.decays)][part]
        if not part:
            self.sync("wait", "MTE2", SCORES)
        k.op("tload", [self.slot("scores", tile, self._corner(part), STRIP, TILE)], scores)
        k.op("trowmax", [scores, self.scratch], self._column(fresh))
        k.op("tmax", [fresh, peak], fresh)
        k.op("tsub", [peak, fresh], decay)
        k.op("tmov", [fresh], peak)
        k.op("trowexpandsub", [scores, self._column(fresh)], scores)
        for each in (decay, scores):
            k.op("tmuls", [each, scale], each)
            k.op("texp", [each], each)
        k.op("tcvt", [scores], weights)
        k.op("tmul", [total, decay], total)
        k.op("trowsum", [scores, self.scratch], self._column(fresh))
        k.op("tadd", [total, fresh], total)
        k.op("tstore", [weights], self.slot("weights", tile, self._corner(part), STRIP, TILE))
        if part:
            self.sync("set", "MTE3", WEIGHTS)

    def gather(self, tile: int) -> None:
        k = self.kernel
        self.sync("wait", "MTE2", MIXED)
        for part, (total, mixed) in enumerate(zip(self.sums, self.mixed, strict=True)):
            source = self.slot("mixed", tile, self._corner(part), STRIP, SIDE)
            k.op("tload", [source], mixed if tile else total)
            if tile:
                decay = self._column(self.decays[tile % len(self.decays)][part])
                k.op("trowexpandmul", [total, decay], total)
                k.op("tadd", [total, mixed], total)

    def finish(self) -> None:
        k = self.kernel
        out = k.matrix("out", (self.queries, SIDE))
        for part, total in enumerate(self.sums):
            k.op("trowexpanddiv", [total, self._column(self.totals[part])], total)
            row = k.arith("addi", self.row, self._corner(part)[0])
            k.op("tstore", [total], k.part(out, (row, 0), (STRIP, SIDE)))
