"""MLIR text as a tree of operations."""
