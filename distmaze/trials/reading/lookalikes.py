"""Columns that the config does not name, but that would change the fit if they are what they look like."""

import re
from collections.abc import Collection

import numpy as np
import polars as pl
from polars import col

from distmaze.errors import DistmazeError, some_of
from distmaze.trials.places import quoted, refuse
from distmaze.trials.reading.cells import verbatim
from distmaze.trials.reading.decimals import any_number
from distmaze.trials.reading.order.dates import HOUR, dated, is_time, times_of
from distmaze.trials.reading.raw_table import ColumnKeys, RawTable
from distmaze.trials.reading.trial_numbers import labelled_numbers
from distmaze.trials.spelling import plain_number

# These are matched with a title's words, in lower case and one space apart.
_NUMBERED = r" ?(id|name|number|num|nr|no|n|index|idx|code|count)?"
_ANIMAL_WORD = r"(animal|subject|subj|sub|participant|rat|mouse|monkey|bird|fish|rfid|(ear ?)?tag)"
_ANIMAL = re.compile(_ANIMAL_WORD + _NUMBERED)
_SESSION = re.compile(rf"(training|test)? ?(session|sess|ses|day|date) ?(date)?{_NUMBERED}")
_SESSION_WORD = re.compile(r"\b(session|sess|day|date)\b")
_TRIAL = re.compile(rf"(n|i|num)? ?trials?{_NUMBERED}")
_START = re.compile(r"((trial )?(start ?time|time ?stamp)|trial (start|onset))( m?s)?")
_TIME = re.compile(r"time|onset|start|clock")
_FORCED = re.compile(r"\b(is)?forced|\bforce (trial|choice)")
_FREE = re.compile(r"(is ?)?(free|unforced|(non|not) ?forced) ?(choice)? ?(trial)?s?")
# Titles that say what else a column is.
_DESCRIBES_A_SESSION = re.compile(
    r"\b(block|stage|phase|drug|dose|inject|treat|condition|protocol|task|schedule|weight|experimenter|note|comment|"
    r"remark|stim|cue|odou?r|sound|tone|port|side|lever|prob|reward|rule|reversal|laser|(trial)?type|state|delay|"
    r"target|choice|response|outcome|correct|volume|water|temp|duration|trials|age\b)"
)
_IS_A_LEVEL = re.compile(r"batt|volt|weight|\btemp|\bage\b")  # which drifts
_IS_A_DURATION = re.compile(r"latency|reaction|\brt\b|duration|\biti\b|remaining|\bleft$|delay")

_YES_OR_NO = dict.fromkeys(("1", "true", "t", "yes", "y", "x"), True) | dict.fromkeys(
    ("0", "false", "f", "no", "n"), False
)
_SESSION_KEY = ["animal", "session"]
_FEWEST_STEPS = 5  # between rows, to tell an order from chance
_SHORTEST_RUN = 5  # the mean number of rows, for a label to be an animal's or a session's
_LONGEST_BREAK = 6 * HOUR  # within a session
_MOST_TIMES = 2000  # that are read from a column which is not used, as reading them is slow


def check_unnamed(log: pl.DataFrame, raw: RawTable, keys: Collection[str], open_questions: Collection[str]) -> None:
    """Refuse if one of the columns `keys` looks like one of our columns among `open_questions`.

    `log` has the animal and the session as they are otherwise read, and has the rows of `table`.
    """
    tests = {"animal": _is_animal, "session": _is_session, "trial": _is_trial, "forced": _is_forced}
    frame = log.select("source", "animal", "session", *{"trial"}.intersection(log.columns))
    columns = {raw.titles[key]: frame.with_columns(cell=verbatim(raw.cells[key])) for key in keys}
    for name, looks_like in tests.items():
        if name not in open_questions:
            continue
        candidates = list(columns)
        titled_as_order = [title for title in columns if _names_the_order(_words(title))]
        if name == "trial" and any(_rises(columns[title]) for title in titled_as_order):
            candidates = titled_as_order  # no lesser sign outweighs that
        suspects = [title for title in candidates if looks_like(_words(title), columns[title])]
        if name == "animal" and not suspects and "trial" in open_questions:
            suspects = _taking_turns(columns)
        if suspects:
            titled = (
                one for one in suspects if any(usual.fullmatch(_words(one)) for usual in (_ANIMAL, _SESSION, _TRIAL))
            )
            title = next(titled, suspects[0])
            raise _refusal(name, title, columns[title])


def check_no_long_breaks(log: pl.DataFrame, raw: RawTable, keys: Collection[str]) -> None:
    """Refuse if one of the columns `keys` has dates and times that show several sessions in what is read as one."""
    for key in keys:
        column = log.select("source", "line", *_SESSION_KEY, cell=verbatim(raw.cells[key])).drop_nulls("cell")
        if column.is_empty():
            continue
        first, title = column["cell"][0], raw.titles[key]
        is_unix_time = _TIME.search(key) and re.fullmatch(r"1\d{9}(\.\d*)?", first)
        if is_unix_time or (is_time(first) and _are_dates(column["cell"])):
            timed = _with_values(column).sort("value").with_columns(title=pl.lit(title))
            refuse(
                timed.filter(col("value").diff().over(_SESSION_KEY) > _LONGEST_BREAK).head(1),
                "has no column 'session', but {title} jumps by hours or days to {cell}; add a column that names the "
                "sessions, or, if this is all one session, write session = [] under [columns]",
            )


def check_no_second_table(log: pl.DataFrame, raw: RawTable, columns: ColumnKeys) -> None:
    """Refuse if the titles of the choice and the reward come again with one ending, as a second table's would."""
    choice, reward = columns["choice"][0], columns["reward"][0]
    used = {key for keys in columns.values() for key in keys}
    for key in raw.titles.keys() - used:
        ending = key.removeprefix(choice)
        if re.fullmatch(r"\.\d+", ending) and reward + ending in raw.titles:
            raise DistmazeError(
                f"{log['source'][0]}: '{raw.titles[key]}' seems to begin a second table beside the first; "
                "put its rows under the first's, or rename that column"
            )


def _words(title: str) -> str:
    """Such as "forced trials" for forcedTrials or Forced_trials."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title)
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def _taking_turns(columns: dict[str, pl.DataFrame]) -> list[str]:
    """The columns that look like the animal once another is taken for a count of each animal's trials."""
    suspects = []
    for counter in columns.values():
        counts = counter.select(*_SESSION_KEY, trial=any_number(counter["cell"]))
        numbers = counts["trial"]
        is_count = not numbers.null_count() and (numbers % 1 == 0).all() and numbers.n_unique() > _FEWEST_STEPS
        if is_count and 2 * counts.is_duplicated().sum() > len(counts):
            suspects += [
                title for title, one in columns.items() if _is_animal(_words(title), one.with_columns(trial=numbers))
            ]
    return suspects


def _refusal(name: str, title: str, column: pl.DataFrame) -> DistmazeError:
    values = column["cell"].drop_nulls().unique(maintain_order=True).to_list()
    line = f"write {name} = {quoted(title)} under [columns]"
    if name == "forced":
        line += _forced_codes(_words(title), values, column["cell"].has_nulls())
    return DistmazeError(
        f"{column.drop_nulls('cell')['source'][0]}: has no column '{name}', but '{title}' ({some_of(values, 3)}) "
        f"may be that; if it is, {line}, and if not, write {name} = [] there"
    )


def _forced_codes(title: str, values: list[str], has_blanks: bool) -> str:
    """The end of the advice. It gives the codes only if each value's meaning is plain, and free trials stay free."""
    codes = {value: _marks_forced(title, value) for value in values}
    expected = {True} if has_blanks else {True, False}  # a blank is a free trial
    if set(codes.values()) != expected:
        return ", and give each of its values 1 (forced) or 0 (free) under [codes.forced], where a blank is free"
    pairs = ", ".join(f"{quoted(value)} = {1 if forced else 0}" for value, forced in codes.items())
    return f", and forced = {{ {pairs} }} under [codes]"


def _marks_forced(title: str, value: str) -> bool | None:
    """None if it cannot be told."""
    words = _words(plain_number(value))
    if _FREE.fullmatch(words):
        return False
    if _FORCED.match(words):
        return True
    answer = _YES_OR_NO.get(plain_number(value).lower())
    if answer is None or re.search(r"side|arm|dir", title):  # 0 and 1 may be left and right
        return None
    return not answer if _FREE.fullmatch(title) else answer


def _varies(column: pl.DataFrame, *within: str) -> bool:
    return column.drop_nulls("cell").select((col("cell").n_unique().over(within) > 1).any()).item()


def _are_dates(cells: pl.Series) -> bool:
    dates = [dated(cell) for cell in cells.drop_nulls().unique(maintain_order=True).head(20)]
    return all(date and date.has_year and not re.fullmatch(r"\d{5}", date.date) for date in dates)


def _is_animal(key: str, column: pl.DataFrame) -> bool:
    if _ANIMAL.fullmatch(key):
        spans_files = column["animal"].n_unique() > 1 and _varies(column.rename({"animal": "cell", "cell": "id"}), "id")
        return _varies(column, "animal") or spans_files
    if (
        _SESSION_WORD.search(key)
        or _SESSION.fullmatch(key)
        or not _varies(column, "animal")
        or _are_dates(column["cell"])
    ):
        return False
    if column["cell"].str.contains(r"\d:\d\d|[/\\].*\.\w+$").all():  # times, or files
        return False
    return _divides_the_rows(key, column, "animal")


def _is_session(key: str, column: pl.DataFrame) -> bool:
    if not _varies(column, "animal", "session"):
        return False
    if _SESSION.fullmatch(key):
        return True
    return _divides_the_rows(key, column, "session")


def _divides_the_rows(key: str, column: pl.DataFrame, name: str) -> bool:
    """Whether the column's values could be the names of animals, or of sessions."""
    if name == "session":
        is_titled = bool(_SESSION_WORD.search(key))  # as reversal_day is
    else:
        is_titled = bool(re.match(rf"{_ANIMAL_WORD}\b", key)) and not _IS_A_LEVEL.search(key)
    if (_DESCRIBES_A_SESSION.search(key) and not is_titled) or column["cell"][0] is None:
        return False
    column = column.with_columns(col("cell").forward_fill())  # it may be written only where it changes
    values = column["cell"].unique()
    numbers = any_number(values)
    is_number = numbers.null_count() == 0
    is_flag = is_number and numbers.is_in([0.0, 1.0]).all() and key != "id"
    if len(values) * _SHORTEST_RUN > len(column) or is_flag or (is_number and (numbers % 1 != 0).any() and key != "id"):
        return False

    session = _SESSION_KEY
    if "trial" in column.columns:
        numbered = column.select(*session, "trial", "cell")
        if numbered.drop("cell").is_duplicated().any():  # then it must tell apart the trials that share a number
            return not numbered.is_duplicated().any()
        if _varies(column, *session) and not is_titled:  # trials are counted on across its changes
            return name == "session" and _are_dates(values)
    counts_the_trials = not column.select(*session, "cell").is_duplicated().any()
    if counts_the_trials and column.select(session).n_unique() * _SHORTEST_RUN <= len(column):
        return False
    if name == "animal" and (key == "id" or values.str.contains(r"^\p{L}+[-_ ]?\d+\p{L}?$").all()):
        return True  # animals that share a cage take turns
    runs = column.select((col("cell").ne_missing(col("cell").shift())).over(session).sum()).item()
    has_one_run_each = runs == column.select(*session, "cell").n_unique()
    return has_one_run_each and runs * _SHORTEST_RUN <= len(column)


def _with_values(column: pl.DataFrame) -> pl.DataFrame:
    """Each cell's `value`, and its `step` from the row above. Empty unless all are numbers, labels or times."""
    column = column.drop_nulls("cell")
    values = any_number(column["cell"])
    if values.null_count() and (labelled := labelled_numbers(column["cell"])) is not None:
        values = labelled
    elif values.null_count() and is_time(column["cell"][0]):
        column = _thinned(column)
        readings = times_of(column["cell"]).values()
        unread = column["cell"].cast(pl.Float64, strict=False)
        values = min(readings, key=lambda seconds: np.ptp(seconds.to_numpy()), default=unread)
    column = column.with_columns(value=values).with_columns(step=col("value").diff().over(_SESSION_KEY))
    return column.clear() if values.null_count() else column


def _thinned(column: pl.DataFrame) -> pl.DataFrame:
    """About `_MOST_TIMES` rows, evenly spaced, with each session's first and last."""
    place = pl.int_range(pl.len())
    is_kept = (place % (1 + len(column) // _MOST_TIMES) == 0) | (place == pl.len() - 1)
    return column.filter(is_kept.over(_SESSION_KEY))


def _names_the_order(key: str) -> bool:
    return bool(_TRIAL.fullmatch(key) or _START.fullmatch(key))


def _rises(column: pl.DataFrame) -> bool:
    steps = _with_values(column)["step"].drop_nulls()
    return len(steps) > 0 and (steps > 0).all()


def _is_trial(key: str, column: pl.DataFrame) -> bool:
    """Whether the column numbers or times the trials, in another order than that of the rows.

    Its values must be mostly distinct. Then it is enough that they are a count or times of day, or that they run one
    way for long stretches, as a latency does not.
    """
    if _IS_A_DURATION.search(key):
        return False
    column = _with_values(column)
    value, step = col("value"), col("step")
    is_clock = not column.is_empty() and _are_times_of_day(column)
    if is_clock and not _are_dates(column["cell"]):  # one step back of many hours is noon or midnight
        goes_round = step < -_LONGEST_BREAK
        column = column.filter(~(goes_round & (goes_round.sum().over(_SESSION_KEY) == 1)).fill_null(False))
    steps = column["step"].drop_nulls()
    if not (steps < 0).any():
        return False
    if _TRIAL.fullmatch(key) or is_clock:
        return True
    distinct_share = column.select(*_SESSION_KEY, "value").n_unique() / len(column)
    if len(steps) < _FEWEST_STEPS or distinct_share < 0.5:
        return _names_the_order(key)
    if _names_the_order(key) or (steps == -1).sum() > 0.8 * len(steps):
        return True
    if (steps < 0).all() and not _IS_A_LEVEL.search(key):
        return True

    is_count = (value.max() - value.min() < 2 * pl.len()) & (value % 1 == 0).all() & value.is_unique().all()
    # A timer starts near 0, or in 1900 or 1970. A battery's level or a weight drifts by a small part of itself.
    may_be_timer = (value.min() <= value.max() - value.min()) | (value.min() > 9999) | bool(_TIME.search(key))
    moves = step.filter(step != 0)
    turns = (step * step.shift().over(_SESSION_KEY)).drop_nulls() < 0  # two in three would, at random
    has_stretches = (turns.len() >= 4 * _FEWEST_STEPS) & (turns.mean() < 0.35) & (distinct_share > 0.9)
    runs_one_way = (moves < 0).all() | has_stretches
    return column.select(is_count.over(_SESSION_KEY).all() | (may_be_timer & runs_one_way)).item()


def _are_times_of_day(column: pl.DataFrame) -> bool:
    """As against durations, which have one colon (1:05), or begin at 00:00:00."""
    first = column["cell"][0]
    is_written_so = is_time(first) and (first.count(":") > 1 or bool(re.search(r"(?i)[ap]m|\d[-/.]\d+[-/.]", first)))
    return is_written_so and (column["value"] % (24 * HOUR) >= HOUR).any()


def _is_forced(key: str, column: pl.DataFrame) -> bool:
    values = column["cell"].unique()
    if len(values) < 2 or len(values) > 8:
        return False
    says_forced = values.str.contains(r"(?i)^forced([\W_]?(trial|choice|left|right|l|r))?$").any()
    return bool(_FORCED.search(key) or _FREE.fullmatch(key) or says_forced)
