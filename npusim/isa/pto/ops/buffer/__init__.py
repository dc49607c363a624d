"""Tiles and views: naming them, and moving them between buffers."""

from npusim.isa.pto.ops.buffer import alloc, gm, views

TABLES = (
    alloc.ops,
    gm.ops,
    views.ops,
)
