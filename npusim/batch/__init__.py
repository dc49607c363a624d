"""Many jobs at once: suites and sweeps, on local processes or a Dask cluster."""
