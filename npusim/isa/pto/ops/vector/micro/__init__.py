"""The micro-instructions of the A5 vector unit, as PTOAS documents them in `docs/isa/micro-isa`."""
