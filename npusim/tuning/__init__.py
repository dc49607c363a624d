"""Names what slows a timing run down, and times the run again with each cause removed.

While a run goes, `recorder` notes its ops on a `Tape` for each core. A plain run notes only a
sample: the first trips of each loop in the first block. A run that asks for remedies notes all.
Each finder then reads that `Evidence`, and gives `Suspect`s. A suspect is a `Cause` and an edit of
the tapes that removes it, such as leaving out a barrier. `playback` puts the edited tapes through
the timing model that timed the run, so a remedy's gain is simulated and not estimated.

    cause                               module
    hbm-bound, l2-bound, unaligned-rows memory
    idle-cores, last-wave               cores
    shared-address                      sharing
    needless-barrier, wide-barrier      barriers
    bank-conflict                       banks
    needless-dependency                 dependencies
    those that apply to Linx            linx

`api/session.py` makes a `Recorder` before the run, and calls `diagnosis.diagnose` after it.
"""
