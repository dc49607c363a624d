"""Address spaces, allocations, bounds and fractal layouts."""
