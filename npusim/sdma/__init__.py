"""The SDMA engine: rings, doorbells, links and the host's workspace."""
