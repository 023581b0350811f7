"""The trials of an NWB file, as text."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from distmaze.errors import DistmazeError
from distmaze.trials.spelling import EMPTY_LIST

_UNREADABLE = "[not one value]"


def read_nwb(path: Path) -> tuple[dict[str, list[str]], dict[str, str]]:
    """The columns of its table of trials; and the animal and session, which are its subject and start time."""
    import pynwb  # takes a second

    try:
        with warnings.catch_warnings(action="ignore"), pynwb.NWBHDF5IO(path, "r") as reader:
            file = reader.read()
            if file.trials is None:
                raise DistmazeError(f"{path}: has no table of trials (intervals/trials); add one")
            columns = {"id": [as_cell(number) for number in file.trials.id[:]]}
            columns |= {name: _column(file.trials[name]) for name in file.trials.colnames}
            names = {"session": file.session_start_time.isoformat()}
            if file.subject is not None and file.subject.subject_id:
                names["animal"] = as_cell(file.subject.subject_id)
    except DistmazeError:
        raise
    except Exception as error:  # pynwb raises many kinds
        raise DistmazeError(
            f"{path}: cannot be read as NWB ({error!s:.80}); check it with pynwb-validate, or export its trials as CSV"
        ) from error
    return columns, names


def _column(column: Any) -> list[str]:
    from hdmf.common import DynamicTableRegion
    from pynwb.base import TimeSeriesReferenceVectorData

    values = getattr(column, "target", column)  # a ragged column is an index into its values
    if isinstance(values, DynamicTableRegion | TimeSeriesReferenceVectorData):
        return [_UNREADABLE] * len(column)
    return [as_cell(value) for value in column[:]]


def as_cell(value: Any) -> str:
    """A value as text. It may be bytes or a list; a list of one value is that value."""
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    if isinstance(value, list | tuple | np.ndarray):
        if len(value) == 1:
            return as_cell(value[0])
        return _UNREADABLE if len(value) else EMPTY_LIST
    is_nan = value != value
    if value is None or is_nan:
        return ""
    return str(value).strip()
