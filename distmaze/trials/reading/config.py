"""The keys of a config that say how a lab's log is written."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from distmaze.documents import AnyCase, OneOrMore, Schema, lower_keys
from distmaze.trials.spelling import cell_key
from distmaze.world.language.schema import Term

FILE_NAME_FIELD = re.compile(r"\{(animal|session|group)\}")


def _by_cell_key(given: Any) -> Any:
    """One column's codes, each under the key by which cells are looked up."""
    if not isinstance(given, dict):
        return given
    codes: dict[str, Any] = {}
    for key, value in given.items():
        if isinstance(value, dict):  # TOML reads the bare key 1.0 as the key 0 in a table called 1
            entries = {f"{key}.{decimals}": ours for decimals, ours in value.items()}
        else:
            entries = {key: value}
        for theirs, ours in entries.items():
            if codes.setdefault(cell_key(str(theirs)), ours) != ours:
                raise ValueError(f"'{theirs}' is given twice, in different spellings; keep one")
    return codes


def _checked_file_name(given: str) -> str:
    fields = FILE_NAME_FIELD.findall(given)
    repeats_a_field = len(set(fields)) < len(fields)
    has_unknown_field = "{" in FILE_NAME_FIELD.sub("", given)
    if not fields or repeats_a_field or has_unknown_field:
        raise ValueError('should hold {animal}, {session} or {group}, each at most once, as in "{animal}_{session}"')
    return given


_LowerCaseKeys = AfterValidator(lower_keys)
_Codes = Annotated[dict[str, Term], BeforeValidator(_by_cell_key)]
_Order = Literal["as listed", "by number", "as decimals", "by date", "day first", "month first", "year first"]


class LogFormat(Schema):
    """How a log is written. A fit's config has these keys among its own.

    Attributes:
        header: the columns' titles, for a file that has none.
        sheets: the sheets of a workbook to read.
        file_name: how files are named, such as "{animal}_{session}".
        columns: for each of our columns, the titles of the lab's columns that it is made from.
        codes: for each of our columns, what the lab's values stand for.
        decimal: the decimal mark, where numbers could be read with either.
        session_order: the order of sessions, where they could be in two.
    """

    header: list[str] = Field(default_factory=list)
    sheets: OneOrMore[str] = Field(default_factory=list)
    file_name: Annotated[str, AfterValidator(_checked_file_name)] | None = None
    columns: Annotated[dict[str, OneOrMore[str]], _LowerCaseKeys] = Field(default_factory=dict)
    codes: Annotated[dict[str, _Codes], _LowerCaseKeys] = Field(default_factory=dict)
    decimal: Literal[".", ","] | None = None
    session_order: Annotated[_Order, AnyCase] | None = None
