"""Where a value came from."""
