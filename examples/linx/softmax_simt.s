; y = softmax(x) along each row of a 32 x 64 FP32 matrix, in a SIMT body.
;
;   npusim run softmax_simt.elf --timing

    .generation 2026-06

    .equ ROWS, 32
    .equ COLUMNS, 64                    ; one lane group for each row
    .equ ROW_SHIFT, 8                   ; a row is 1 << 8 bytes

    .text
_start:
    C.BSTART.STD  DIRECT, softmax
    setret        _end, ->ra
    hl.liu        y, ->a0
    hl.liu        x, ->a1
_end:
    C.BSTART.STD
    c.movi        0, ->a0
    addi          zero, 94, ->x1        ; exit
    acrc          1
    C.BSTOP

; softmax(float *y, float *x)
softmax:
    C.BSTART.STD
    addi          zero, 4 * COLUMNS, ->a2

    BSTART.TMA    TLOAD, FP32
    B.IOT         [], last, ->t<8KB>
    B.IOR         [a1,a2],[]
    C.B.DIMI      COLUMNS, ->lb0
    C.B.DIMI      ROWS, ->lb1

    BSTART.VPAR   VS16
    B.IOT         [t#1], last, ->u<8KB> ; the body calls these ta and to
    C.B.DIMI      COLUMNS, ->lb0        ; lc0 counts lanes
    C.B.DIMI      ROWS, ->lb1           ; lc1 counts groups
    B.TEXT        softmax_row

    BSTART.TMA    TSTORE, FP32
    B.IOT         [u#1], last
    B.IOR         [a0,a2],[]
    C.B.DIMI      COLUMNS, ->lb0
    C.B.DIMI      ROWS, ->lb1

    C.BSTART.STD  RET
    c.setc.tgt    ra
    C.BSTOP

softmax_row:
    v.lw.local    [ta, lc0<<2, lc1.uh<<ROW_SHIFT], ->vt.w
    v.rdfmax      vt#1.reuse.fs, ->t.d  ; one value for the whole group
    v.fsub        vt#1.fs, t#1.fs, ->vt.w
    v.fexp        vt#1.fs, ->vt.w
    v.rdfadd      vt#1.reuse.fs, ->t.d
    v.fdiv        vt#1.fs, t#1.fs, ->vt.w
    v.sw.local    vt#1.sw, [to, lc0<<2, lc1.uh<<ROW_SHIFT]
    L.BSTOP

; The pattern is 23 long, so neighbouring rows differ.
    .data
x:
    .rept ROWS * COLUMNS / 23
    .float 1, -0.5, 0.25, 2, -1.5, 0.75, -2, 0.5, 1.25, -1, -0.25, 3
    .float 0, -3, 1.5, 2.5, -0.75, 4, -4, 1.75, -1.25, 2.25, -2.5
    .endr
    .float 100

    .bss
y:  .zero 4 * ROWS * COLUMNS
