"""Works out the flags and barriers that a `.pto` kernel needs. Hints and repairs both use it.

A kernel's text becomes an `outline`: items that issue work, in loops and branches, with the sync
ops in the gaps between them. A functional run is `recorded`, and `paths` lays each core's ops back
on the outline. From their footprints, `conflicts` finds which earlier work each op has to wait for,
by the sanitizer's rules; `guesses` supplies footprints for lines that never ran.

`pending` is a data-flow analysis. For each pipe it keeps the set of work that may still be running
when that pipe starts an op, on every path through the outline:

    op                                  pending for V    pending for the flag
    pto.tload ... outs(%a)              {a}
    pto.set_flag[MTE2, V, EVENT_ID0]    {a}              {}
    pto.tload ... outs(%b)              {a, b}           {b}
    pto.wait_flag[MTE2, V, EVENT_ID0]   {b}
    pto.tadd ins(%a, %b) outs(%c)       b is needed and pending, so it is a hazard

A `plan` first has `balance` mend the flags whose sets and waits do not pair up. It then takes
hazards one at a time and asks `placement` for the sync that removes each, drops whatever no hazard
needs, and has `event_ids` number the rest. Sync whose effect depends on values, such as a computed
id, is checked along the recorded paths instead. `hints` words a plan as advice on races.
"""
