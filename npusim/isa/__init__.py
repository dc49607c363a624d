"""Instruction sets: read a file, verify it and turn it into ops."""
