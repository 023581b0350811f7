"""The CSV writer, and the files of a run that it writes."""

import csv
import io
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import distmaze
from distmaze.runs.curve_file import COLUMNS, CurveWriter, read_curve
from distmaze.runs.policy_file import write_policy
from distmaze.storage.folder import Folder
from distmaze.storage.records import DamagedError
from distmaze.storage.tables import as_table, unescaped, write_frame


def test_text_cannot_become_a_formula_and_numbers_are_exact():
    texts = ["=1+1", " +x", "@a", "-b", "\tc", "-3", "'quoted", 'a,"b"\nc']
    numbers = [0.1 + 0.2, -1.5, 1e-300, np.inf, np.nan, None, 2.0**70, 0.0]
    file = io.BytesIO()
    write_frame(file, pl.DataFrame({"=name": texts, "number": numbers}))
    header, *rows = csv.reader(io.StringIO(file.getvalue().decode()))

    assert header == ["'=name", "number"]
    assert [text for text, _ in rows] == ["'=1+1", "' +x", "'@a", "'-b", "'\tc", "-3", "'quoted", 'a,"b"\nc']
    assert [unescaped(text) for text, _ in rows] == texts
    written = [float(number) if number else None for _, number in rows]
    assert written == [0.1 + 0.2, -1.5, 1e-300, np.inf, None, None, 2.0**70, 0.0]


def test_a_returned_table_can_be_edited_without_changing_its_frame():
    frame = pl.DataFrame({"x": [1.0, 2.0], "count": [1, None]})
    table = as_table(frame)
    table["x"] *= 10
    assert frame["x"].to_list() == [1.0, 2.0]
    assert np.isnan(table["count"][1])


def test_a_curve_is_read_up_to_its_last_whole_line(tmp_path):
    writer = CurveWriter(Folder(tmp_path), None)
    assert read_curve(tmp_path).is_empty()
    writer.add(dict.fromkeys(COLUMNS, np.nan) | {"steps": 10**12, "workers": 2, "score": 0.25})
    writer.flush()
    writer.close()
    path = tmp_path / "curves.csv"
    whole = path.read_text()
    assert whole.splitlines()[1] == "1000000000000,,0.25,,,,,,,,,2"

    path.write_text(f"\ufeff{whole}\n2000,1.")  # with a spreadsheet's byte-order mark
    assert read_curve(tmp_path).select("steps", "score", "entropy").rows() == [(1e12, 0.25, None)]
    path.write_text(whole.replace("0.25", "high"))
    with pytest.raises(DamagedError, match=r"curves\.csv: damaged"):
        read_curve(tmp_path)


@pytest.mark.parametrize("observations", [1, 2])
def test_a_policy_keeps_extreme_numbers_and_an_action_called_value(tmp_path, observations):
    rooms = {1: 'a = { value = "a", b = "a" }', 2: 'a = { value = "c", b = "a" }\nc = { value = "a", b = "a" }'}
    rule = '[[rule]]\nwhen = { action = "b" }\nthen = { reward = 1 }'
    Path("task.toml").write_text(f'steps = 3\nstart = {{ chamber = "a" }}\n[graph]\n{rooms[observations]}\n{rule}')
    task = distmaze.load_task("task.toml")
    policy = np.tile([1.0, 1.234567891e-45], (observations, 1))
    write_policy(Folder(tmp_path), task, policy, np.array([-1.234567891e30, 0.0])[:observations])
    with (tmp_path / "policy.csv").open() as file:
        header, *rows = csv.reader(file)
    assert header == ["chamber", "texture", "value", "b", "value"] and len(rows) == observations
    assert rows[0][0] == "a"
    assert list(map(float, rows[0][2:])) == pytest.approx([1, 1.2345679e-45, -1.2345679e30], rel=1e-12, abs=0)
