"""From what a lab keeps to the table of trials. docs/logs.md gives the rules.

There are two entrances: `log.read_log` for a fit, which has a config and a task, and `frame.read_frame` for
`distmaze.measure`, which has neither. They read cells (`cells.py`) and order sessions (`order/sessions.py`) alike, and
both end in `table.validated`. A fit's log goes through these stages:

    files/            each file -> sheets of text
    raw_table.py      the sheets as one table of text, and which of its columns are ours
    rows.py           drop the rows that are no trials
    name_columns.py, cells.py, decimals.py, trial_numbers.py        what the cells mean
    evidence.py, lookalikes/, rewards.py        refuse a log that may mean something else
    order/            sort the sessions and the trials
"""
