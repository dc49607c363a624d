"""Tile mathematics on plain arrays, shared by both front ends."""
