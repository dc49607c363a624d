; RMSNorm of each row of x, whose width is read from memory at run time.
;
; The values are right, but in timing mode the TMOV never issues. It has neither B.DATR nor B.DIM,
; and the shape of the tile that it copies is not known when it is renamed. rmsnorm_static.s
; has a constant width, and runs to its end.
;
;   npusim run rmsnorm_dynamic.elf
;   npusim run rmsnorm_dynamic.elf --timing

    .generation 2026-08

    .equ ROWS, 8
    .equ WIDTH, 512

    .text
_start:
    C.BSTART.STD  DIRECT, rmsnorm       ; a call is a direct block that sets ra
    setret        _end, ->ra
    hl.liu        y, ->a0
    hl.liu        x, ->a1
    hl.liu        width, ->t
    ldi           [t#1, 0], ->a3
    c.movi        ROWS, ->a2
_end:
    C.BSTART.STD
    c.movi        0, ->a0
    addi          zero, 94, ->x1        ; exit
    acrc          1
    C.BSTOP

; rmsnorm(half *y, half *x, long rows, long width): y = x / sqrt(mean(x * x) + epsilon)
rmsnorm:
    C.BSTART.FP
    scvtf.sd2fs   a3, ->t
    frecip.fs     t#1, ->a4             ; 1 / width
    hl.liu        epsilon, ->t
    lwui          [t#1, 0], ->a5

.Lrow:
    BSTART.TLSU   TLOAD, FP16
    B.DIM         a3, 0, ->lb0
    C.B.DIMI      1, ->lb1
    B.DIM         zero, WIDTH, ->lb2
    B.IOT         mask=1111, last, ->t<1KB>
    B.IOR         [a1,a3],[]

    BSTART.TEPL   TCVT, FP16
    B.DATR        FP32, byte0, Null
    B.DIM         a3, 0, ->lb0
    C.B.DIMI      1, ->lb1
    B.DIM         zero, WIDTH, ->lb2
    B.IOT         t#1, mask=1111, last, ->u<2KB>

    BSTART.TEPL   TMUL, FP32
    B.DIM         a3, 0, ->lb0
    C.B.DIMI      1, ->lb1
    B.DIM         zero, WIDTH, ->lb2
    B.IOT         u#1, u#1, mask=1111, last, ->t<2KB>

    BSTART.TEPL   TROWSUM, FP32
    B.DIM         a3, 0, ->lb0
    C.B.DIMI      1, ->lb1
    B.DIM         zero, WIDTH, ->lb2
    B.IOT         t#1, mask=1111, last, ->t<128B>

    BSTART.TLSU   TMOV                  ; a copy, as the register allocator inserts it
    B.IOT         t#1, mask=1111, last, ->m<128B>

    BSTART.TEPL   TMULS, FP32
    B.DIM         zero, 1, ->lb0
    C.B.DIMI      1, ->lb1
    B.DIM         zero, 32, ->lb2
    B.IOT         m#1, mask=1111, last, ->m<128B>
    B.IOR         [a4],[]

    BSTART.TEPL   TADDS, FP32
    B.DIM         zero, 1, ->lb0
    C.B.DIMI      1, ->lb1
    B.DIM         zero, 32, ->lb2
    B.IOT         m#1, mask=1111, last, ->m<128B>
    B.IOR         [a5],[]

    BSTART.TEPL   TRSQRT, FP32
    B.DIM         zero, 1, ->lb0
    C.B.DIMI      1, ->lb1
    B.DIM         zero, 32, ->lb2
    B.IOT         m#1, mask=1111, last, ->m<128B>

    BSTART.TEPL   TROWEXPANDMUL, FP32
    B.DIM         a3, 0, ->lb0
    C.B.DIMI      1, ->lb1
    B.DIM         zero, WIDTH, ->lb2
    B.IOT         u#1, m#1, mask=1111, last, ->t<2KB>

    BSTART.TEPL   TCVT, FP32
    B.DATR        FP16, byte0, Null
    B.DIM         a3, 0, ->lb0
    C.B.DIMI      1, ->lb1
    B.DIM         zero, WIDTH, ->lb2
    B.IOT         t#1, mask=1111, last, ->t<1KB>

    BSTART.TLSU   TSTORE, FP16
    B.DIM         a3, 0, ->lb0
    C.B.DIMI      1, ->lb1
    B.DIM         zero, WIDTH, ->lb2
    B.IOT         t#1, mask=1111, last
    B.IOR         [a0,a3],[]

    C.BSTART.STD  COND, .Lrow
    add           a0, a3<<1, ->a0
    add           a1, a3<<1, ->a1
    subi          a2, 1, ->a2
    c.setc.ne     a2, zero
    C.BSTART.STD  RET
    c.setc.tgt    ra
    C.BSTOP

    .data
x:
    .rept ROWS * WIDTH / 13
    .float16 0.5, 1, -1, 0.25, -0.75, 2, 1.5, -2, -0.25, 0.75, -1.25, 1.75, -0.5
    .endr
    .float16 8
width:
    .quad WIDTH
epsilon:
    .float 1e-6

    .bss
y:  .zero 2 * ROWS * WIDTH
