"""A fit's folder, read back. That runs no code which the folder holds."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import polars as pl

from distmaze.errors import as_path
from distmaze.storage import upgrade
from distmaze.storage.records import DamagedError
from distmaze.storage.tables import Table, as_table, unescaped
from distmaze.trials.statistics.comparisons import seeds_in_names
from distmaze.trials.summary import Measures

FIT, RECORD = "fit.toml", "fit.json"
_TEXT_COLUMNS = (
    "animal", "group", "other", "model", "parameter", "flag", "simulated", "best", "phase", "measure", "level",
    "session",
)  # fmt: skip


class _Shown(NamedTuple):
    """A column of a table as it is printed."""

    heading: str
    column: str
    format_spec: str = ""


_RECOVERY_SHOWN = (
    _Shown("Model", "model"),
    _Shown("Parameter", "parameter"),
    _Shown("Rank correlation", "correlation", ".2f"),
    _Shown("Coverage of 95% intervals", "coverage", ".0%"),
)


def _models_shown(benchmark: str) -> list[_Shown]:
    return [
        _Shown("Model", "model"),
        _Shown("Parameters", "parameters"),
        _Shown("Held-out loss per choice", "held_out_per_choice", ".4f"),
        _Shown(f"Share of the {benchmark}'s gain", "share_of_yardstick", ".0%"),
        _Shown("Animals won", "animals_won"),
        _Shown("Log likelihood", "log_likelihood", ".2f"),
        _Shown("AIC", "aic", ".1f"),
        _Shown("BIC", "bic", ".1f"),
        _Shown("PXP", "protected_exceedance", ".2f"),
    ]


def with_text_unescaped(frame: pl.DataFrame) -> pl.DataFrame:
    """A table that distmaze wrote, with its text as it was before it was escaped for spreadsheets."""
    for column in frame.select(pl.col(pl.String)):
        escaped = column.filter(column.str.starts_with("'")).unique()
        if len(escaped):
            frame = frame.with_columns(column.replace({text: unescaped(text) for text in escaped}))
    return frame.rename(unescaped)


def measures_of(values: pl.DataFrame, of_a_study: bool) -> Measures:
    """Only a study's groups are paired, however a lab names its animals."""
    return Measures(values, seeds_in_names(values) if of_a_study and len(values) else None)


@dataclass(frozen=True, repr=False)
class Fit:
    """A finished fit, from `distmaze.fit` or `distmaze.load_fit`. docs/fitting.md describes its tables.

    Each table is a dict of numpy columns, ready for `pandas.DataFrame`. It is empty if the fit has no such table.

    Attributes:
        folder: where its files are.
        description: that of its config.
        reading: sentences on how the log was read, and on what was not used.
        verdict: paragraphs on which model won, and how sure that is.
        versions: of distmaze and of the libraries that made it.
        of_a_study: whether its log is a study's table, whose groups share seeds.
        benchmark: what the headings call the flexible model that the others are measured against.
    """

    folder: Path
    description: str
    reading: list[str]
    verdict: list[str]
    versions: dict[str, str]
    of_a_study: bool = False
    benchmark: str = "RNN"

    def __repr__(self) -> str:
        return f"<Fit {self.folder}>"

    def frame(self, name: str) -> pl.DataFrame:
        """The table in NAME.csv, as a polars data frame."""
        path = self.folder / f"{name}.csv"
        try:
            if not path.exists():
                return pl.DataFrame()
            header = pl.read_csv(path, n_rows=0, glob=False).columns
            texts = {column: pl.String for column in header if column in _TEXT_COLUMNS}
            frame = pl.read_csv(path, schema_overrides=texts, infer_schema_length=None, glob=False)
            return with_text_unescaped(frame.with_columns(pl.col(list(texts)).fill_null("")))
        except (OSError, pl.exceptions.PolarsError) as error:
            raise DamagedError(f"{path}: damaged; --resume {self.folder} writes it again") from error

    @property
    def fits(self) -> Table:
        """A row for each animal and model, with its log likelihoods, AIC, BIC and parameters."""
        return as_table(self.frame("fits"))

    @property
    def models(self) -> Table:
        """A row for each model, best first, over all the animals."""
        return as_table(self.frame("models"))

    @property
    def rankings(self) -> Table:
        """The table `models` for each group, where `phase` is empty, and for each of the group's phases."""
        return as_table(self.frame("rankings"))

    @property
    def fixed(self) -> Table:
        """Each model's parameters that were not fitted, whether they were set or derived."""
        return as_table(self.frame("fixed"))

    @property
    def parameters(self) -> Table:
        """A row for each animal, model and free parameter, with its estimate and its 95% interval."""
        return as_table(self.frame("parameters"))

    @property
    def differences(self) -> Table:
        """Tests of the differences between groups, in each model's parameters."""
        return as_table(self.frame("differences"))

    @property
    def trials(self) -> Table:
        """A row for each row of the log, with each model's probabilities and signals."""
        return as_table(self.frame("trials"))

    @property
    def recovered(self) -> Table:
        """With `recover`: a row for each simulated animal and parameter, with its `true` value and its `estimate`."""
        return as_table(self.frame("recovered"))

    @property
    def recovery(self) -> Table:
        """With `recover`: for each model and parameter, how closely the estimates follow the true values."""
        return as_table(self.frame("recovery"))

    @property
    def confusion(self) -> Table:
        """With `recover`: the `share` of each `simulated` model's animals for which each model is `best` by BIC."""
        return as_table(self.frame("confusion"))

    @property
    def measures(self) -> Measures:
        """The behavioural measures of the animals, and of the best models when they are simulated."""
        return measures_of(self.frame("behaviour"), self.of_a_study)

    def by_group(self) -> pl.DataFrame:
        """The rows of `rankings` that are for all of a group's choices. Empty unless there are several groups."""
        rankings = self.frame("rankings")
        if rankings.is_empty() or rankings["group"].n_unique() < 2:
            return pl.DataFrame()
        return rankings.filter(pl.col("phase") == "")

    def in_words(self) -> dict[str, list[dict[str, str]]]:
        """The main tables as rows of text, by title."""
        by_group = self.by_group()
        shown = _models_shown(self.benchmark)
        if by_group.is_empty():
            models = _in_words(self.frame("models"), shown)
        else:
            models = _in_words(by_group, [_Shown("Group", "group"), *shown])

        confusion: dict[str, dict[str, str]] = {}
        for row in self.frame("confusion").to_dicts():
            cells = confusion.setdefault(row["simulated"], {"Simulated": row["simulated"]})
            cells[row["best"]] = f"{row['share']:.2f}"

        tables = {
            "Models, best first": models,
            "Parameter recovery": _in_words(self.frame("recovery"), _RECOVERY_SHOWN),
            "Model recovery: the share of simulations that each model fits best, by BIC": list(confusion.values()),
        }
        return {title: rows for title, rows in tables.items() if rows}


def _in_words(frame: pl.DataFrame, columns: Sequence[_Shown]) -> list[dict[str, str]]:
    """A column with nothing in it is left out."""
    rows = frame.to_dicts()
    used = [shown for shown in columns if any(row[shown.column] is not None for row in rows)]
    return [{shown.heading: _as_text(row[shown.column], shown.format_spec) for shown in used} for row in rows]


def _as_text(value: object, format_spec: str) -> str:
    return "" if value is None else format(value, format_spec)


def load_fit(folder: str | Path) -> Fit:
    """Open a finished fit. None of the code that its folder holds is run.

    Args:
        folder: the folder that `distmaze.fit` or `python -m launch.fit` wrote.

    Returns:
        The `Fit`, whose tables are read when they are asked for.
    """
    path = as_path(folder)
    try:
        record = json.loads((path / RECORD).read_bytes())
        upgrade.check_format(record.pop("format"), path)
        return Fit(path, **record)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedError(
            f"{path / RECORD}: missing or damaged; if the fit was stopped, --resume {path} finishes it"
        ) from error
