; c = a @ b, for 128 x 128 FP16 matrices, in 64 x 64 tiles with FP32 sums.
;
;   npusim run matmul.elf --timing

    .generation 2026-06

    .equ SIZE, 128
    .equ TILE, 64
    .equ IN_ROW, 2 * SIZE               ; bytes in a row of a or b
    .equ OUT_ROW, 4 * SIZE

    .text
_start:
    C.BSTART.STD  DIRECT, matmul        ; a call is a direct block that sets ra
    setret        _end, ->ra
    hl.liu        c, ->a0
    hl.liu        a, ->a1
    hl.liu        b, ->a2
_end:
    C.BSTART.STD
    c.movi        0, ->a0
    addi          zero, 94, ->x1        ; exit
    acrc          1
    C.BSTOP

; matmul(float *c, half *a, half *b)
matmul:
    C.BSTART.STD
    addi          zero, IN_ROW, ->a6
    addi          zero, OUT_ROW, ->a7
    c.movi        0, ->a3               ; the result tile's first row
.Lrow:
    C.BSTART.STD
    c.movi        0, ->a4               ; its first column
.Lcolumn:
    C.BSTART.STD
    madd          a3, a6, a1, ->x0      ; &a[row][0]
    add           a2, a4<<1, ->x1       ; &b[0][column]
    addi          x0, 2 * TILE, ->x2    ; the second half of each
    hl.addi       x1, TILE * IN_ROW, ->x3
    madd          a3, a7, a0, ->t
    add           t#1, a4<<2, ->a5      ; &c[row][column]

    BSTART.TMA    TLOAD, FP16
    B.DATR        ND2NZ, Null
    B.IOT         [], last, ->t<8KB>
    B.IOR         [x0,a6],[]
    C.B.DIMI      TILE, ->lb0           ; columns
    C.B.DIMI      TILE, ->lb1           ; rows
    C.B.DIMI      TILE, ->lb2           ; the tile's pitch

    BSTART.TMA    TLOAD, FP16
    B.DATR        ND2ZN, Null
    B.IOT         [], last, ->u<8KB>
    B.IOR         [x1,a6],[]
    C.B.DIMI      TILE, ->lb0
    C.B.DIMI      TILE, ->lb1
    C.B.DIMI      TILE, ->lb2

    BSTART.CUBE   TMATMUL, FP16
    B.IOT         [t#1, u#1], last, ->acc<16KB>
    C.B.DIMI      TILE, ->lb0           ; M
    C.B.DIMI      TILE, ->lb1           ; N
    C.B.DIMI      TILE, ->lb2           ; K

    BSTART.TMA    TLOAD, FP16
    B.DATR        ND2NZ, Null
    B.IOT         [], last, ->t<8KB>
    B.IOR         [x2,a6],[]
    C.B.DIMI      TILE, ->lb0
    C.B.DIMI      TILE, ->lb1
    C.B.DIMI      TILE, ->lb2

    BSTART.TMA    TLOAD, FP16
    B.DATR        ND2ZN, Null
    B.IOT         [], last, ->u<8KB>
    B.IOR         [x3,a6],[]
    C.B.DIMI      TILE, ->lb0
    C.B.DIMI      TILE, ->lb1
    C.B.DIMI      TILE, ->lb2

    BSTART.CUBE   TMATMUL.ACC, FP16
    B.IOT         [t#1, u#1], last, ->acc<16KB>
    C.B.DIMI      TILE, ->lb0
    C.B.DIMI      TILE, ->lb1
    C.B.DIMI      TILE, ->lb2

    BSTART.CUBE   ACCCVT, FP32
    B.DATR        NZ2ND.canon, FP32, Null
    B.IOT         [], last, ->t<16KB>
    C.B.DIMI      TILE, ->lb0
    C.B.DIMI      TILE, ->lb1

    BSTART.TMA    TSTORE, FP32
    B.DATR        NORM, Null
    B.IOT         [t#1], last
    B.IOR         [a5,a7],[]
    C.B.DIMI      TILE, ->lb0
    C.B.DIMI      TILE, ->lb1
    C.B.DIMI      TILE, ->lb2

    C.BSTART.STD  COND, .Lcolumn
    addi          a4, TILE, ->a4
    setc.lti      a4, SIZE
    C.BSTART.STD  COND, .Lrow
    addi          a3, TILE, ->a3
    setc.lti      a3, SIZE
    C.BSTART.STD  RET
    c.setc.tgt    ra
    C.BSTOP

; The patterns are 11 and 13 long, so no two tiles are alike.
    .data
a:
    .rept SIZE * SIZE / 11
    .float16 1, -0.5, 0.25, 2, -1.5, 0.75, -2, 0.5, 1.25, -1, -0.25
    .endr
    .float16 1, 2, 3, 4, 5
b:
    .rept SIZE * SIZE / 13
    .float16 0.5, 1, -1, 0.25, -0.75, 2, 1.5, -2, -0.25, 0.75, -1.25, 1.75, -0.5
    .endr
    .float16 1, 2, 3, 4

    .bss
c:  .zero SIZE * OUT_ROW
