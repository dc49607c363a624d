"""Errors, findings, locations and text. Nothing here knows of simulation."""
