"""Pieces of `Sketch` bodies that several tests use. In the cube's, `;` ends a line."""

NZ = "blayout=col_major, slayout=row_major"
TYPES = f"""!square = !pto.partition_tensor_view<32x32xf32>
!mat = !pto.tile_buf<mat, 32x32xf32, {NZ}>
!left = !pto.tile_buf<left, 32x32xf32, {NZ}>
!right = !pto.tile_buf<right, 32x32xf32, blayout=row_major, slayout=col_major>
!acc = !pto.tile_buf<acc, 32x32xf32, {NZ}, fractal=1024>
!half = !pto.tile_buf<vec, 16x32xf32>"""
CUBE = "".join(f"%{t} = pto.alloc_tile addr = %w0 : !{t};" for t in ("mat", "left", "right", "acc"))
CUBE += "%gm = pto.partition_view %y_all, offsets = [%c0, %c0], sizes = [%c32, %c32] : !whole -> !square"
FETCH = "pto.tload ins(%gm : !square) outs(%mat : !mat)"
LEFT = "pto.tmov ins(%mat : !mat) outs(%left : !left)"
RIGHT = "pto.tmov ins(%mat : !mat) outs(%right : !right)"
MATMUL = "pto.tmatmul ins(%left, %right : !left, !right) outs(%acc : !acc)"
ADD_ON = "pto.tmatmul.acc ins(%acc, %left, %right : !acc, !left, !right) outs(%acc : !acc)"
DRAIN = "pto.tstore ins(%acc : !acc) outs(%gm : !square)"

SPIN = """scf.while : () -> () {  // spin
    dcci
    peek flag %c0  // read
    %clear = arith.cmpi eq, %flag, %i0 : i32
    scf.condition(%clear)
    } do {
    scf.yield
    }"""


def mixed(cube, vector):
    return f"pto.section.cube {{; {cube}; }}; pto.section.vector {{; {vector}; }}"
