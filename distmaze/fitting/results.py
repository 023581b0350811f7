"""A fit's folder, read back. That runs no code which the folder holds."""

import json
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from distmaze.errors import as_path
from distmaze.storage import upgrade
from distmaze.storage.records import DamagedError
from distmaze.storage.tables import Table, as_table, unescaped
from distmaze.trials.statistics.comparisons import seeds_in_names
from distmaze.trials.summary import Measures

FIT, RECORD = "fit.toml", "fit.json"
_TEXT = (
    "animal",
    "group",
    "other",
    "model",
    "parameter",
    "flag",
    "simulated",
    "best",
    "phase",
    "measure",
    "level",
    "session",
)
_MODELS_IN_WORDS = {
    "Model": "{model}",
    "Parameters": "{parameters}",
    "Held-out loss per choice": "{held_out_per_choice:.4f}",
    "Share of RNN's gain": "{share_of_yardstick:.0%}",
    "Animals won": "{animals_won}",
    "Log likelihood": "{log_likelihood:.2f}",
    "AIC": "{aic:.1f}",
    "BIC": "{bic:.1f}",
    "PXP": "{protected_exceedance:.2f}",
}
_RECOVERY_IN_WORDS = {
    "Model": "{model}",
    "Parameter": "{parameter}",
    "Rank correlation": "{correlation:.2f}",
    "Intervals that cover": "{coverage:.0%}",
}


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
    """Each table is a dict of columns, for `pandas.DataFrame`; it is empty where the fit has none."""

    folder: Path
    description: str
    reading: list[str]  # how the log was read
    verdict: list[str]
    versions: dict[str, str]
    of_a_study: bool = False  # whether its log is a study's table, whose groups share seeds

    def __repr__(self) -> str:
        return f"<Fit {self.folder}>"

    def frame(self, name: str) -> pl.DataFrame:
        """The table in NAME.csv, as a polars data frame."""
        path = self.folder / f"{name}.csv"
        try:
            if not path.exists():
                return pl.DataFrame()
            texts = dict.fromkeys(set(_TEXT) & set(pl.read_csv(path, n_rows=0, glob=False).columns), pl.String)
            frame = pl.read_csv(path, schema_overrides=texts, infer_schema_length=None, glob=False)
            return with_text_unescaped(frame.with_columns(pl.col(list(texts)).fill_null("")))
        except (OSError, pl.exceptions.PolarsError) as error:
            raise DamagedError(f"{path}: damaged; --resume {self.folder} writes it again") from error

    @property
    def fits(self) -> Table:
        """A row for each animal and model."""
        return as_table(self.frame("fits"))

    @property
    def models(self) -> Table:
        """A row for each model, best first, over all the animals."""
        return as_table(self.frame("models"))

    @property
    def rankings(self) -> Table:
        """The same for each group, where `phase` is empty, and for each of its phases."""
        return as_table(self.frame("rankings"))

    @property
    def fixed(self) -> Table:
        """Each model's parameters that were not fitted, whether they were set or derived."""
        return as_table(self.frame("fixed"))

    @property
    def parameters(self) -> Table:
        """A row for each animal, model and free parameter."""
        return as_table(self.frame("parameters"))

    @property
    def differences(self) -> Table:
        """Between groups, in each model's parameters."""
        return as_table(self.frame("differences"))

    @property
    def trials(self) -> Table:
        """Row for row with the log."""
        return as_table(self.frame("trials"))

    @property
    def recovered(self) -> Table:
        return as_table(self.frame("recovered"))

    @property
    def recovery(self) -> Table:
        return as_table(self.frame("recovery"))

    @property
    def confusion(self) -> Table:
        return as_table(self.frame("confusion"))

    @property
    def measures(self) -> Measures:
        """Of the animals, and of each model when it is simulated."""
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
        if by_group.is_empty():
            models = _in_words(self.frame("models"), _MODELS_IN_WORDS)
        else:
            models = _in_words(by_group, {"Group": "{group}"} | _MODELS_IN_WORDS)
        confused: dict[str, dict[str, str]] = {}
        for row in self.frame("confusion").to_dicts():
            confused.setdefault(row["simulated"], {"Simulated": row["simulated"]})[row["best"]] = f"{row['share']:.2f}"
        tables = {
            "Models, best first": models,
            "Parameter recovery": _in_words(self.frame("recovery"), _RECOVERY_IN_WORDS),
            "Model recovery: the share of simulations that each model fits best, by BIC": list(confused.values()),
        }
        return {title: rows for title, rows in tables.items() if rows}


def _in_words(frame: pl.DataFrame, forms: dict[str, str]) -> list[dict[str, str]]:
    """A column with nothing in it is left out."""
    rows = [{heading: _filled(form, row) for heading, form in forms.items()} for row in frame.to_dicts()]
    used = [heading for heading in forms if any(row[heading] for row in rows)]
    return [{heading: row[heading] for heading in used} for row in rows]


def _filled(form: str, row: dict[str, object]) -> str:
    return "" if row[form.strip("{}").partition(":")[0]] is None else form.format_map(row)


def load_fit(folder: str | Path) -> Fit:
    """Open the folder of a finished fit."""
    path = as_path(folder)
    try:
        record = json.loads((path / RECORD).read_bytes())
        upgrade.check_format(record.pop("format"), path)
        return Fit(path, **record)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedError(
            f"{path / RECORD}: missing or damaged; if the fit was stopped, --resume {path} ends it"
        ) from error
