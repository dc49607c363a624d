"""Simt."""
