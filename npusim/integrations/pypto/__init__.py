"""Runs a whole PyPTO program: its orchestration as native code, and its kernels on a `Device`.

    build = Build(Path("build_output/layer"), Card())
    result = build.run(x, weights, out, timing=True)

| Module | Its job |
|---|---|
| `manifest`, `kernels` | Read the build folder: parameters, kernel ids, `.pto` files and wrappers |
| `orchestration`, `native/` | Compile the orchestration, and run it as a child process |
| `requests`, `tensors` | What that child asks for, as data |
| `dependencies` | The runtime's rules for which task follows which |
| `runtime` | Serves the requests, as the host of a `Device` |
| `build` | Joins these into one run |
| `job`, `hook` | What `npusim program` and `npusim exec` put before a `Build` |
"""
