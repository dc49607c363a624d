"""Explains a run, and never steers it.

Most analyses are `Observer`s: the runner tells them when each op is issued, starts and finishes,
and they add to the `Result` at the end. They read an op's unit, footprint and work, and never
depend on which instruction made it. The rest are functions of a run that has ended.

    question                                         module
    Can it race, or read bytes that nothing wrote?   sanitize/
    Why can nothing move?                            deadlock/
    Where do two runs first read different data?     divergence
    Are the values within a tolerance?               compare
    Which op made the first NaN?                     floats
    Where did an element come from?                  provenance/
    Which ops decide the cycle count?                critical, verdict
    How near is it to the machine's peaks?           roofline
    When did each op run, and use each buffer?       timeline, occupancy
    What does the HTML report draw?                  activity/
    Which lines became slower between two results?   regression

For example, `kernel.run(..., sanitize=True, trace=True)` makes `api/session.py` hand a `Sanitizer`
and a `Timeline` to the runner. Their `conclude` methods fill in `result.findings` and
`result.timeline`. If the run hangs, `explain_deadlock` is also given its stalled queues.
"""
