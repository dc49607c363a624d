"""The parts of the HTML report: Python that makes its data, and the scripts that draw it.

    data          script                       part
    ops.py        ops.js, occupancy.js         every op and task, and each unit's busy cycles
                  rows.js, paint.js,           the timeline: its rows, their occupancy, what is
                  overlay.js, timeline.js      drawn over that, and the pointer
                  toolbar.js, details.js       search and filter; the selected op
    source.py     source.js                    the source, with each line's cycles
    findings.py   findings.js                  findings, and the ops that they name
    charts.py     charts.js                    buffers and the roofline
    (summary.py)  summary.js                   the terminal's headline and tables

`state.js` holds what is being looked at and keeps it in the URL. Clicks and `keys.js` change it
through `actions.js`, and each part redraws when it is told of a change. `main.js` lays them out.
"""
