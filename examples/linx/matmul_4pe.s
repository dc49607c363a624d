; c = a @ b.T on four PEs, in the late encoding. a and b are 128 x 192 FP16, and c is FP32.
;
;   npusim run matmul_4pe.elf --timing
;
; Every PE runs this code. For each 64 columns of K, PE 3 loads a tile of a and one of b into
; shared tiles. Each PE multiplies its own 32 rows of that a by all of b.

    .generation late

    .equ M, 128
    .equ N, 128
    .equ K, 192
    .equ STEP, 64                       ; columns of K in a tile
    .equ SHARE, M / 4                   ; rows of c for each PE
    .equ IN_ROW, 2 * K                  ; bytes in a row of a or b
    .equ OUT_ROW, 4 * N

    .text
_start:
    C.BSTART.STD  DIRECT, matmul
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
    addi          a1, IN_ROW, ->a5      ; where the walk along a's first row ends
    ssrget        2050, ->t             ; this PE's number
    hl.liu        SHARE * OUT_ROW, ->t
    madd          t#2, t#1, a0, ->a0    ; &c[SHARE * pe][0]

    BSTART.TEPL   TEXPANDS, FP32        ; this PE's sums start at zero
    B.DATR        CUBE_M32, Null
    C.B.DIMI      N, ->lb0              ; columns
    C.B.DIMI      SHARE, ->lb1          ; rows
    B.IOT         mask=1111, last, ->t<16KB>

.Lstep:
    BSTART.TLSU   TLOAD, FP16
    C.B.DIMI      STEP, ->lb0
    C.B.DIMI      M, ->lb1
    C.B.DIMI      STEP, ->lb2           ; the tile's pitch
    B.IOS         mask=0001, ->S0<16KB> ; PE 3 writes the whole tile, and the others pass
    B.IOR         [a1,a6],[]

    BSTART.TLSU   TLOAD, FP16           ; a shared B is N x K
    C.B.DIMI      STEP, ->lb0
    C.B.DIMI      N, ->lb1
    C.B.DIMI      STEP, ->lb2
    B.IOS         mask=0001, ->S1<16KB>
    B.IOR         [a2,a6],[]

    BSTART.CUBE   TMATMUL.ACC, FP16
    B.DATR        FP16, byte0, CCTRL.None
    B.FPATR       0, 0, 0, 0, 0, 0, 0, 0, 0, 0
    C.B.DIMI      M, ->lb0              ; the rows of all four PEs
    C.B.DIMI      N, ->lb1
    C.B.DIMI      STEP, ->lb2
    B.IOS         S0, mask=1111
    B.IOS         S1, mask=1111
    B.IOT         t#1.last, mask=1111, last, ->t<16KB>

    C.BSTART.STD  COND, .Lstep
    addi          a1, 2 * STEP, ->a1
    addi          a2, 2 * STEP, ->a2
    setc.ne       a1, a5

    BSTART.TLSU   TSTORE, FP32
    B.DATR        M322ND, Null
    C.B.DIMI      N, ->lb0
    C.B.DIMI      SHARE, ->lb1
    B.IOT         t#1.last, mask=1111, last
    B.IOR         [a0,a7],[]

    C.BSTART.STD  RET
    c.setc.tgt    ra
    C.BSTOP

    .data
    .balign 256
a:
    .rept M * K / 11
    .float16 1, -0.5, 0.25, 2, -1.5, 0.75, -2, 0.5, 1.25, -1, -0.25
    .endr
    .float16 1, 2
b:
    .rept N * K / 13
    .float16 0.5, 1, -1, 0.25, -0.75, 2, 1.5, -2, -0.25, 0.75, -1.25, 1.75, -0.5
    .endr
    .float16 1, 2, 3, 4, 5, 6

    .bss
    .balign 256
c:  .zero M * OUT_ROW
