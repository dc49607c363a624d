"""Pieces of random programs. Each makes the 8 x 8 matrix at x2 from those at x0 and x1.

They only add, multiply and move, so a NaN in an input reaches exactly the elements that use it.
"""

from tests.linx.blocks.kernels import JUNE, dims

N = 8
BYTES = 4 * N * N
SHAPE = dims(N, N, N)


def load(register, hand="t", layout="NORM", size="256B"):
    return f"""BSTART.TMA TLOAD, FP32 | B.DATR {layout}, Null | {SHAPE}
        B.IOT [], last, ->{hand}<{size}> | B.IOR [{register},x3],[]"""


def block(name, *sources, scalar=None):
    register = f"B.IOR [{scalar}],[]" if scalar else ""
    return f"""BSTART.TEPL {name}, FP32 | {SHAPE}
        B.IOT [{", ".join(sources)}], last, ->t<256B> | {register}"""


def simt(body, kind="VPAR"):
    return f"BSTART.{kind} VS16 | B.IOT [t#1, u#1], last, ->t<256B> | {dims(N, N)} | B.TEXT {body}"


def scalar(body):
    """Run some instructions for each element, whose byte offset is in s0."""
    return f"""C.BSTART.STD | c.movi 0, ->s0
        loop@: C.BSTART.STD COND, loop@ | {body} | addi s0, 4, ->s0 | setc.lti s0, {BYTES}"""


STORE = f"BSTART.TMA TSTORE, FP32 | {SHAPE} | B.IOT [t#1], last | B.IOR [x2,x3],[]"
INDICES = f"BSTART.TMA TLOAD, U32 | {SHAPE} | B.IOT [], last, ->m<256B> | B.IOR [a3,x3],[]"
SPILL = f"""BSTART.TMA TSTORE, S64 | {dims(32, 1)} | B.IOT [t#1], last | B.IOR [x2],[]
    BSTART.TMA TLOAD, S64 | {dims(32, 1)} | B.IOT [], last, ->t<256B> | B.IOR [x2],[]"""
PRODUCT = f"""{load("x0", "t", "ND2NZ", "1KB")} | {load("x1", "u", "ND2ZN", "1KB")}
    BSTART.CUBE TMATMUL, FP32 | B.IOT [t#1, u#1], last, ->acc<1KB> | {SHAPE}
    BSTART.CUBE ACCCVT, FP32 | B.DATR NZ2ND.canon, FP32, Null | B.IOT [], last, ->t<256B> | {dims(N, N)}"""

_ON_TILES = {
    "add": block("TADD", "t#1", "u#1"),
    "transpose": f"{block('TTRANS', 't#1')} | {block('TMUL', 't#1', 'u#1')}",
    "rows": f"{block('TROWSUM', 't#1')} | {block('TROWEXPANDMUL', 'u#1', 't#1')}",
    "columns": f"{block('TCOLSUM', 'u#1')} | {block('TCOLEXPANDADD', 't#2', 't#1')}",
    "register": f"C.BSTART.STD | lwi [x1, 20], ->s1 | {block('TADDS', 't#1', scalar='s1')}",
    "spill": SPILL,
    "gather": f"""{INDICES} | BSTART.TMA MGATHER, FP32 | {SHAPE}
        B.IOT [m#1], last, ->t<256B> | B.IOR [x1],[]""",
    "product": PRODUCT,
    "shuffle": simt("shuffle"),
    "fold": simt("fold", "VSEQ"),
    "diverge": simt("diverge"),
}
STAGES = {
    **{
        name: f"{load('x0')} | {load('x1', 'u')} | {text} | {STORE}"
        for name, text in _ON_TILES.items()
    },
    "scatter": f"""MCOPY [x2, x1, a4] | {load("x0")} | {INDICES}
        BSTART.TMA MSCATTER, FP32 | {SHAPE} | B.IOT [t#1, m#1], last | B.IOR [x2],[]""",
    "copy": "MCOPY [x2, x0, a4]",
    "scalar add": scalar(
        "lw [x0, s0], ->t | xori s0, 36, ->u | lw [x1, u#1], ->t | fadd.fs t#1, t#2, ->t | sw.u t#1, [x2, s0]"
    ),
    "pairs": scalar(
        "andi s0, -8, ->u | ld [x0, u#1], ->s1 | xori u#1, 72, ->u | sd.u s1, [x2, u#1]"
    ),
    "call": scalar("lw [x0, s0], ->s1 | addi s0, 0, ->s2 | sw.u s1, [x2, s2]")
    + " | C.BSTART.STD DIRECT, square | setret back@, ->ra | back@: C.BSTART.STD",
}

_LOADS = "v.lw.local [ta, lc0<<2, lc1.uh<<5], ->vt.w | v.lw.local [tb, lc0<<2, lc1.uh<<5], ->vu.w"
_END = "v.sw.local vt#1.sw, [to, lc0<<2, lc1.uh<<5] | L.BSTOP"
FUNCTIONS = f"""
    square: C.BSTART.STD | lwi [x2, 12], ->s1
    FENTRY [ra ~ s1], sp!, 32
    C.BSTART.STD | c.movi 0, ->s1
    FEXIT [ra ~ s1], sp!, 32
    C.BSTART.STD RET | fmul.fs s1, s1, ->t | swi t#1, [x2, 40] | c.setc.tgt ra | C.BSTOP
    shuffle: {_LOADS} | v.shfli.bfly vt#1.sw, 3, ->vt.w | v.fadd vt#1.fs, vu#1.fs, ->vt.w | {_END}
    fold: {_LOADS} | v.rdfadd vu#1.fs, ->t.d | v.fmul vt#1.fs, t#1.fs, ->vt.w | {_END}
    diverge: {_LOADS} | l.addi p, 0, ->u.d | v.cmp.lt lc0.uh, lc1.uh, ->p | b.z joined
        v.fadd vt#1.fs, vu#1.fs, ->vm.w | v.psel p, vm#1.sw, vt#1.sw, ->vt.w
    joined: l.addi u#1.ud, 0, ->p | {_END}
"""


def program(stages):
    """A function of x, y, the results and a table of offsets, from (name, matrix, matrix) triples."""
    places = ["a0, 0", "a1, 0", *(f"a2, {BYTES * n}" for n in range(len(stages)))]
    text = f"f: FENTRY [ra ~ s2], sp!, 32 | C.BSTART.STD | addi zero, {4 * N}, ->x3 | addi zero, {BYTES}, ->a4"
    for number, (name, left, right) in enumerate(stages):
        made = number + 2
        text += f"""
            C.BSTART.STD | addi {places[left % made]}, ->x0 | addi {places[right % made]}, ->x1
            addi {places[made]}, ->x2 | {STAGES[name].replace("@", str(number))}"""
    return f".generation {JUNE}\n{text} | FRET.STK [ra ~ s2], sp!, 32 | {FUNCTIONS}"
