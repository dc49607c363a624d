"""Stops a run at any instruction and looks at its values, for `steps`, `--watch` and the prompt.

A `Tracker` turns each report of an instruction into a numbered `Stop`. A `PausedRun` holds the run
at one. Runs are deterministic, so a stop's number names the same moment in every run, and the
`Debugger` goes back by running again. Nothing here prints or reads a command.
"""
