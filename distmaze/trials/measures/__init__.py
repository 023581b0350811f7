"""From the table of trials to each animal's value of each measure. docs/measures.md defines the measures.

`scoring.py` adds the columns that all measures share, and `per_animal.py` lists the measures. To add one, write a
function there that yields `averaging.mean(...)`, and name it in `of_each_animal`.
"""
