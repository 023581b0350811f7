"""Numbers from text, with either decimal mark."""

import polars as pl
from polars import col

from distmaze.trials.places import refuse
from distmaze.trials.spelling import TRUTH_VALUES

_SPACERS = "'\u2019 \u00a0\u202f"  # between thousands, whatever the decimal mark

# Each cell is read in both ways: `point` is its number if the decimal mark is a point, and `comma` if it is a comma.
# A reading that gives no number is null. What one cell shows holds for all of the column's cells in its file.
_POINT = col("point")
_COMMA = col("comma")
_FILE_SHOWS_POINT = (_POINT.is_not_null() & _COMMA.is_null()).any().over("source")  # as 0.5 does
_FILE_SHOWS_COMMA = (_COMMA.is_not_null() & _POINT.is_null()).any().over("source")
_POINT_MAY_MARK_THOUSANDS = _POINT < _COMMA  # as in 1.250
# A number that a program has stored never ends in a decimal 0, so 1.250 was formatted.
_FILE_HAS_TRAILING_ZERO = (_POINT_MAY_MARK_THOUSANDS & col("cell").str.ends_with("0")).any().over("source")


def with_mark(text: pl.Expr, mark: str) -> pl.Expr:
    """The finite number that the text is if `mark` is its decimal mark, or null."""
    other_mark = "," if mark == "." else "."
    separator = f"[{other_mark}{_SPACERS}]"
    text = text.str.to_lowercase().replace(TRUTH_VALUES).str.replace("\u2212", "-", literal=True)
    is_in_thousands = text.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({separator}\d{{3}})+([{mark}]\d*)?$")
    has_separator = text.str.contains(separator)
    digits = pl.when(is_in_thousands).then(text.str.replace_all(separator, "")).when(~has_separator).then(text)
    number = digits.str.replace(mark, ".", literal=True).cast(pl.Float64, strict=False)
    return pl.when(number.is_finite()).then(number)


def any_number(text: pl.Series) -> pl.Series:
    """Each cell's number, or null, under the decimal mark that makes numbers of the most cells."""
    distinct = text.unique().to_frame("text")
    readings = [distinct.select(with_mark(col("text"), mark)).to_series() for mark in ".,"]
    numbers = min(readings, key=pl.Series.null_count)
    return text.replace_strict(distinct["text"], numbers, return_dtype=pl.Float64)


def numbers_of(column: pl.DataFrame, decimal: str | None, is_count: bool) -> pl.Series:
    """The number in each cell, or null. One such as 1,250 is read as its file's other numbers show, or refused.

    Args:
        column: a `RawTable.column`.
        decimal: the decimal mark, if the config gives one.
        is_count: the cells number trials.
    """
    distinct = column.unique(["source", "cell"], keep="first", maintain_order=True)
    distinct = distinct.with_columns(point=with_mark(col("cell"), "."), comma=with_mark(col("cell"), ","))
    if decimal == ".":
        number = _POINT
    elif decimal == ",":
        number = _with_decimal_comma()
    else:
        number = _as_the_file_shows(distinct, is_count)
    numbers = distinct.select("source", "cell", number=number)
    return column.join(numbers, ["source", "cell"], "left", maintain_order="left")["number"]


def _with_decimal_comma() -> pl.Expr:
    """A number that a workbook or a data frame holds comes to us with a point, whatever the lab writes."""
    may_be_stored_number = col("point_is_decimal") & ~col("cell").str.contains(",")
    file_marks_thousands = _FILE_HAS_TRAILING_ZERO & ~_FILE_SHOWS_POINT
    return pl.when(may_be_stored_number & ~file_marks_thousands).then(_POINT).otherwise(_COMMA)


def _as_the_file_shows(distinct: pl.DataFrame, is_count: bool) -> pl.Expr:
    takes_comma = _FILE_SHOWS_COMMA & ~_FILE_SHOWS_POINT
    # No one format of decimals writes both 500 and 1.250.
    file_has_whole_number = ((_POINT == _COMMA) & (_POINT != 0)).any().over("source")
    point_is_decimal = col("point_is_decimal") & ~(file_has_whole_number & _FILE_HAS_TRAILING_ZERO)
    takes_point_by_default = point_is_decimal & _POINT_MAY_MARK_THOUSANDS & ~takes_comma
    takes_point = (_FILE_SHOWS_POINT & ~_FILE_SHOWS_COMMA) | takes_point_by_default

    file_has_999 = (col("cell") == "999").any().over("source")
    counts_past_999 = file_has_999 & ~_FILE_SHOWS_POINT & ~_FILE_SHOWS_COMMA & is_count
    refuse(
        distinct.filter(_POINT != _COMMA, ~takes_point, ~takes_comma, ~counts_past_999),
        "{title} '{cell}' could be {point:g} or {comma:g}; "
        'write decimal = "." in the config for the first, or decimal = "," for the second',
    )
    return (
        pl.when(takes_point)
        .then(pl.coalesce(_POINT, _COMMA))
        .when(takes_comma)
        .then(pl.coalesce(_COMMA, _POINT))
        .otherwise(pl.max_horizontal(_POINT, _COMMA))
    )
