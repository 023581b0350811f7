"""Columns that the config does not name, but that would change the fit if they are what they look like.

`checks.py` refuses such a log. The other modules each hold the signs of one kind of column. They take a `title`, as
`titles.words_of` gives it, and a `column`: a frame with each row's `cell`, and the `source`, `animal`, `session` and
perhaps `trial` that the row has as the log is otherwise read.
"""
