"""Follows one element of a run back to the inputs, knowing no op by name.

Runs are deterministic, so a question takes two of them, and neither keeps much:

    blocks       A plain run may first show that only a few of a launch's blocks are needed.
    footprints   The first run notes which bytes each instruction reads and writes. Going backwards
                 through that finds the instructions that may have led to the element.
    history      The second run keeps the values of just those, and says who wrote a byte.
    probe        Which elements of its sources does an element of a result come from?
    cone         All that some bytes were computed from, element for element.
    branches     Which operand matters most at one instruction?
    goals        Is there a NaN, an unwritten byte or an outlier in the cone, to head for?
    walk         One path through the cone.
    explain      That path's `steps` and the cone's `inputs`, as a `Trail`.

`api/why.py` makes the runs, and names the memory at which a path ends, as `question` describes.
"""
