"""Vecscope."""
