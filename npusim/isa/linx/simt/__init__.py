"""SIMT bodies: the code that a VPAR or MPAR block runs once for each lane."""
