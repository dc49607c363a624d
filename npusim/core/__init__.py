"""The seam that every layer shares: ops, footprints, sync, launches, observers and results."""
