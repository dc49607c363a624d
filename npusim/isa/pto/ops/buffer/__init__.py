"""Tiles and views: naming them, and moving them between buffers."""

from npusim.isa.pto.ops.buffer import alloc, gm, handles, moves, views

TABLES = (
    alloc.ops,
    gm.ops,
    handles.ops,
    moves.ops,
    views.ops,
)
