"""A run's learning curve, `curves.csv`, which grows while the run trains."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

from distmaze.storage.folder import Folder
from distmaze.storage.records import DamagedError
from distmaze.storage.tables import write_frame, write_table

CURVES = "curves.csv"
COLUMNS = (
    "steps", "seconds", "score", "exact_reward", "sampled_reward", "policy_loss", "value_loss", "entropy",
    "gradient_norm", "staleness", "steps_per_second", "workers",
)  # fmt: skip
_AS_READ = dict.fromkeys(COLUMNS, pl.Float64)
_AS_WRITTEN = pl.Schema(_AS_READ | {"steps": pl.Int64, "workers": pl.Int64})


def read_curve(folder: Path) -> pl.DataFrame:
    """The points that a run has written so far, as floats. A last line that is incomplete is left out."""
    path = folder / CURVES
    try:
        content = path.read_bytes() if path.exists() else b""
        whole_lines = content[: content.rfind(b"\n") + 1]
        if not whole_lines:
            return pl.DataFrame(schema=_AS_READ)
        cells = pl.read_csv(whole_lines, infer_schema=False).select(COLUMNS)
        return cells.cast(pl.Float64).drop_nulls("steps")
    except (OSError, pl.exceptions.PolarsError) as error:
        reason = str(error).partition("\n")[0]
        raise DamagedError(f"{path}: damaged ({reason}); restore it from a copy, or delete it") from error


class CurveWriter:
    """Adds points to a run's curve. They reach the file at each `flush`."""

    def __init__(self, folder: Folder, earlier: pl.DataFrame | None) -> None:
        """Start the file again, with the `earlier` points of a run that is resumed."""
        if earlier is None:
            earlier = pl.DataFrame(schema=_AS_READ)
        write_table(folder, CURVES, earlier.cast(_AS_WRITTEN, strict=False))
        self._file = (folder.path / CURVES).open("ab")
        self._unwritten: list[list[float]] = []

    def add(self, point: Mapping[str, float]) -> None:
        """Add a point, which has a value for each of `COLUMNS`."""
        self._unwritten.append([float(point[column]) for column in COLUMNS])

    def flush(self) -> None:
        """Write the points that were added since the last flush."""
        if not self._unwritten:
            return
        points = pl.DataFrame(self._unwritten, schema=_AS_READ, orient="row")
        self._unwritten = []
        write_frame(self._file, points.cast(_AS_WRITTEN), header=False)
        self._file.flush()

    def close(self) -> None:
        """Write any remaining points, and close the file."""
        with self._file:
            self.flush()
