"""The table of trials, and the measures that papers take from it, for model animals and real ones alike.

Start with `table.py`, which says what the table holds. The data flow from top to bottom:

    reading/        a lab's files or data frame -> the table
    tabulating.py   model animals' steps -> the table
    measures/       the table -> each animal's values
    statistics/     each animal's values -> the groups' means, intervals and tests
    summary.py      `Measures`, which holds the last two; `api.py` has `distmaze.measure`

`correct.py` says which trials are correct, and `criterion.py` when an animal has learned.
"""
