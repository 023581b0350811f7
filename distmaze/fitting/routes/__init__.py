"""Which steps a row of a log stands for. A trial's steps are its *route*.

    graph.py    what can follow what in a task
    search.py   the one route that agrees with a row's choice and other cells
    paths.py    the route that a row's `path` spells out
    rows.py     the routes of all of an animal's rows, and where its episodes end

Hidden states and the task's own probabilities and rewards play no part, as the apparatus had its own.
"""
