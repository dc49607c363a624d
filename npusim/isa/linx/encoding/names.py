"""The names of registers, data types, layouts and tile operations, by their encodings.

The numbers are those of PTO-ISA/pto-spec; the spellings are those of the compiler's listings.
"""

from collections.abc import Mapping
from functools import cache

from npusim.isa.linx.generation import Generation


def numbered(names: str, start: int = 0) -> dict[int, str]:
    """Number the words of `names` in order. A dash skips a number."""
    return {code: name for code, name in enumerate(names.split(), start) if name != "-"}


REGISTERS = numbered("zero sp a0 a1 a2 a3 a4 a5 a6 a7 ra s0 s1 s2 s3 s4 s5 s6 s7 s8 x0 x1 x2 x3")
ZERO, SP, A0, RA, X1 = 0, 1, 2, 10, 21
ARGUMENT_REGISTERS = range(A0, RA)

T_SOURCE, U_SOURCE, QUEUE_DEPTH = 24, 28, 4
PUSH_U, PUSH_T = 30, 31
SOURCES = REGISTERS | numbered("t#1 t#2 t#3 t#4 u#1 u#2 u#3 u#4", T_SOURCE)
DESTINATIONS = REGISTERS | {PUSH_U: "u", PUSH_T: "t"}

SIGNED_WORD, UNSIGNED_WORD, NEGATED = 1, 2, 3
"""The modifiers of a right operand: `.sw`, `.uw`, and `.neg` or `.not`."""
INTEGER_TYPES = numbered("ud uw uh ub sd sw sh sb")

CLOCKS = (0x10, 0xC00)
"""The system registers TIME and CYCLE."""

SPILL = "s"
"""The hand of a SIMT body's scratch tile, which no other block can name."""
HANDS = numbered(f"t u m n acc {SPILL}")

NO_DTYPE = 31
DTYPES = (
    numbered("FP64 FP32 TF32 HF32 FP16 BF16 HiF8 e4m3 e5m2 e3m2 e2m3 e2m1x2 e1m2x2 e8m0 HiF4x2")
    | numbered("e6m2 S64 S32 S16 S8 S4x2 rcpe6m2", 15)
    | numbered("U64 U32 U16 U8 U4x2", 24)
)

LAYOUTS = (
    numbered("NORM ND2DN - ND2ZN ND2NZ - DN2ND - DN2ZN DN2NZ OHWI2NK OIHW2NK")
    | numbered("ZN2ND ZN2DN - ZN2NZ ND2M32 ND2M16 ND2N8 M322ND M162ND N82ND", 17)
    | numbered("NZ2ND NZ2DN CUBE_M32 NZ2ZN CUBE_M16", 27)
)
_LATE_NAMES = ("e6m2", "rcpe6m2", "OHWI2NK", "OIHW2NK", "CUBE_M32", "CUBE_M16")

ATOMIC_STORES = numbered("ADD MIN MAX AND OR XOR INC DEC")
"""What an atomic TSTORE does, by the field that holds a compare's mode."""

ROUNDINGS = "RNONE RNE RTZ RTM RTP RNA RTO RHB"

SIMT_KINDS = ("MPAR", "MSEQ", "VPAR", "VSEQ")
KINDS = numbered("MPAR MSEQ TLSU TEPL VPAR VSEQ CUBE")

FUNCTIONS: Mapping[str, Mapping[int, str]] = {
    "TLSU": numbered("TLOAD TSTORE TMOV TPREFETCH MGATHER MSCATTER")
    | numbered("MGATHER.MASK MSCATTER.MASK MGATHER.CAS", 6)
    | numbered("TMOV.L2S.INSERT TMOV.L2S.PUBLISH TMOV.S2L.BROADCAST TMOV.S2L.EXTRACT", 9)
    | numbered("GMOV TSTORE.SPART", 13),
    "CUBE": numbered("TMATMUL TMATMUL.BIAS TMATMUL.ACC - TMATMULMX TMATMULMX.BIAS TMATMULMX.ACC")
    | {8: "ACCCVT"}
    | numbered("TGEMV TGEMV.BIAS TGEMV.ACC - TGEMVMX TGEMVMX.BIAS TGEMVMX.ACC", 16),
    "TEPL": numbered("TADD TSUB TMUL TDIV TREM - TAND TOR TXOR TSHL TSHR TMAX TMIN TCMP - TABS")
    | numbered("TNOT TNEG TEXP TLOG TRECIP TSQRT TRSQRT TRELU - - TSEL TCVT TFMA", 0x10)
    | numbered("TADDS TSUBS TMULS TDIVS TREMS - TANDS TORS TXORS TSHLS TSHRS TMAXS TMINS", 0x20)
    | {0x2D: "TCMPS", 0x3A: "TSELS", 0x3B: "TEXPANDS"}
    | {
        start + code: f"T{axis}{name}"
        for start, axis in ((0x40, "ROW"), (0x50, "COL"))
        for code, name in numbered(
            "SUM MAX MIN PROD EXPAND EXPANDADD EXPANDSUB EXPANDMUL EXPANDDIV EXPANDMAX EXPANDMIN"
            " EXPANDEXPDIF ARGMAX ARGMIN"
        ).items()
    }
    | numbered("TCONCAT - TEXTRACT TINSERT TIMG2COL TFILLPAD TCI TTRI THISTOGRAM - TQUANT", 0x60)
    | numbered("TDEQUANT TSORT TMRGSORT TTRANS TGATHER TSCATTER", 0x6B)
    | numbered("TPARTADD TPARTMUL TPARTMAX TPARTMIN", 0x71),
}
"""The operations up to release 0.58.3, for each kind of block."""

_SHARED_MOVES = "TMOV.L2S.INSERT TMOV.L2S.PUBLISH TMOV.S2L.BROADCAST TMOV.S2L.EXTRACT TSTORE.SPART"
_IN_SOFTWARE = "TCONCAT TEXTRACT TINSERT THISTOGRAM TQUANT TDEQUANT TSORT TMRGSORT TIMG2COL"
_RETIRED = {Generation.EARLY: _SHARED_MOVES.split(), Generation.LATE: _IN_SOFTWARE.split()}


def _prefixed(prefix: str, names: str, start: int) -> dict[int, str]:
    return {code: prefix + name for code, name in numbered(names, start).items()}


_ADDED: Mapping[Generation, Mapping[str, Mapping[int, str]]] = {
    Generation.EARLY: {"TEPL": numbered("TPERMUTE TSHUF TPACK TUNPACK", 0x75) | {0x7E: "TGPR2T"}},
    Generation.LATE: {
        "TLSU": _prefixed("MGATHER.", "EXCH MAX MIN ADD - INC DEC AND OR XOR", 9)
        | _prefixed("MSCATTER.", "MAX MIN ADD INC DEC AND OR XOR POPC", 19)
        | {28: "TIMG2COL"},
        "TEPL": {0x1D: "TEXPDIF", 0x2E: "TLEA"},
    },
}


@cache
def functions(kind: str, generation: Generation) -> Mapping[int, str]:
    """Give the operations that one kind of block has in a generation."""
    known = dict(FUNCTIONS[kind])
    for change in filter(generation.since, _ADDED):
        known = {code: name for code, name in known.items() if name not in _RETIRED[change]}
        known |= _ADDED[change].get(kind, {})
    return known


def dtypes(generation: Generation) -> Mapping[int, str]:
    """Give the data types of a generation."""
    return _known(DTYPES, generation)


def layouts(generation: Generation) -> Mapping[int, str]:
    """Give the layouts of a generation."""
    return _known(LAYOUTS, generation)


def _known(every: Mapping[int, str], generation: Generation) -> Mapping[int, str]:
    if generation.since(Generation.LATE):
        return every
    return {code: name for code, name in every.items() if name not in _LATE_NAMES}


FALL, DIRECT, COND, CALL, IND, ICALL, RET = range(1, 8)
TRANSFERS = numbered("FALL DIRECT COND CALL IND ICALL RET", FALL)
"""How a block hands over to the next."""

PE_MASKS_BY_MODE = (0b0000, 0b1000, 0b0100, 0b0010, 0b0001, 0b1100, 0b1110, 0b1111)
"""A B.IOT has room for only these masks since release 0.58.3."""
