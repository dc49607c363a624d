"""Reports each instruction with its values, as `core/executed.py` describes.

Only a run with `Detail.INSTRUCTIONS` imports this package. It gets translations of its own, which
call the same steps as any other, with a line before and after:

    v7 = frame.begin(statement, tile, factor, out)
    yield v7.issue(tmuls_step(core, tile, factor, out))
    v7.end()

| Modules | Their job |
|---|---|
| `statements`, `emit`, `frame` | Write those lines, and keep the values in scope |
| `issued`, `instructions` | Give each op a tracer, which reports it when its unit gets to it |
| `variables`, `operands`, `private` | SSA values, memory, and local buffers as variables |
| `tasks`, `dependence` | Which elements a task's results come from, by its stated `flow` |
| `scopes`, `vectors` | A vector scope, which is stepped, and one of its instructions |
| `launches`, `threads` | A SIMT launch, and one of its instructions |
| `lanes` | What those two share: dependences by lane, and stores that are held back |

Each definition of an SSA value is a storage of its own, which is written once. So an op that waits
in a queue still names the value that it was issued with.
"""
