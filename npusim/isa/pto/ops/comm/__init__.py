"""SDMA and communication between devices."""

from npusim.isa.pto.ops.comm import events, sessions, signals, transfers

TABLES = (sessions.ops, events.ops, signals.ops, transfers.ops)
