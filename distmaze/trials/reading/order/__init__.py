"""The order of sessions and of trials.

`sessions.py` finds the orders that an animal's sessions could be in, with the help of `dates.py` and
`session_names.py`. `logs.py` sorts a fit's log by them, and `frames.py` the data frame that `measure` is given.
"""
