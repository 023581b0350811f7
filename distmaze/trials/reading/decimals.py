"""Numbers from text, with either decimal mark."""

import polars as pl
from polars import col

from distmaze.trials.places import refuse
from distmaze.trials.spelling import TRUTH_VALUES

_SPACERS = "'\u2019 \u00a0\u202f"  # between thousands, whatever the decimal mark


def with_mark(text: pl.Expr, mark: str) -> pl.Expr:
    """The finite number that the text is if `mark` is its decimal mark, or null."""
    separators = f"[{',' if mark == '.' else '.'}{_SPACERS}]"
    text = text.str.to_lowercase().replace(TRUTH_VALUES).str.replace("\u2212", "-", literal=True)
    grouped = text.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({separators}\d{{3}})+([{mark}]\d*)?$")
    digits = pl.when(grouped).then(text.str.replace_all(separators, "")).when(~text.str.contains(separators)).then(text)
    number = digits.str.replace(mark, ".", literal=True).cast(pl.Float64, strict=False)
    return pl.when(number.is_finite()).then(number)


def any_number(text: pl.Series) -> pl.Series:
    """Each cell's number, or null, under the decimal mark that makes numbers of most."""
    distinct = text.unique().to_frame("text")
    readings = [distinct.select(with_mark(col("text"), mark)).to_series() for mark in ".,"]
    numbers = min(readings, key=pl.Series.null_count)
    return text.replace_strict(distinct["text"], numbers, return_dtype=pl.Float64)


def numbers_of(cells: pl.DataFrame, decimal: str | None, is_count: bool) -> pl.Series:
    """The number in each `cell`, or null. One such as 1,250 is read as its source's other numbers show, or refused.

    `cells` also has the columns source, line, title and point_is_decimal. `is_count` says that they number trials.
    """
    distinct = cells.unique(["source", "cell"], keep="first", maintain_order=True)
    distinct = distinct.with_columns(point=with_mark(col("cell"), "."), comma=with_mark(col("cell"), ","))
    point, comma = col("point"), col("comma")
    has_padded = ((point < comma) & col("cell").str.ends_with("0")).any().over("source")  # as no stored number is
    shows_point = (point.is_not_null() & comma.is_null()).any().over("source")
    if decimal == ".":
        number = point
    elif decimal == ",":
        is_stored_number = col("point_is_decimal") & ~col("cell").str.contains(",")
        has_thousands = has_padded & ~shows_point
        number = pl.when(is_stored_number & ~has_thousands).then(point).otherwise(comma)
    else:
        shows_comma = (comma.is_not_null() & point.is_null()).any().over("source")
        takes_comma = shows_comma & ~shows_point
        # No one format of decimals writes both 500 and 1.250.
        has_whole = ((point == comma) & (point != 0)).any().over("source")
        point_is_decimal = col("point_is_decimal") & ~(has_whole & has_padded)
        takes_point = (shows_point & ~shows_comma) | (point_is_decimal & (point < comma) & ~takes_comma)
        counts_on = (col("cell") == "999").any().over("source") & ~shows_point & ~shows_comma & is_count  # to 1,000
        refuse(
            distinct.filter(point != comma, ~takes_point, ~takes_comma, ~counts_on),
            "{title} '{cell}' could be {point:g} or {comma:g}; "
            'write decimal = "." in the config for the first, or decimal = "," for the second',
        )
        number = (
            pl.when(takes_point)
            .then(pl.coalesce(point, comma))
            .when(takes_comma)
            .then(pl.coalesce(comma, point))
            .otherwise(pl.max_horizontal(point, comma))
        )
    found = distinct.select("source", "cell", number=number)
    return cells.join(found, ["source", "cell"], "left", maintain_order="left")["number"]
