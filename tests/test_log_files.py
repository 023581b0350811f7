"""The files that labs keep: text, workbooks and NWB, and what their names tell."""

import re
from datetime import UTC, datetime
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from example_logs import CLEAN, LOG, R1, TRIAL, by_animal, read

from distmaze import DistmazeError


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + LOG.to_csv(index=False).replace("\n", "\r\n\r\n"),
        "choice,left or right\n\n" + LOG.to_csv(index=False).upper() + ",,,,\nexported on Monday\n",
        "  " + LOG.to_csv(index=False).replace(",", " , ").replace("\n", "\n  "),
        LOG.to_csv(index=False, sep=" ").replace("\n", "\r"),
        LOG.assign(note="ate, drank, groomed, slept, woke, ran, sat\nthen, at last, stopped").to_csv(index=False),
        LOG.assign(note=np.where(LOG.index == 3, "slow", "")).to_csv(index=False).replace(",\n", "\n"),
        LOG.assign(rt=np.where(LOG.index == 3, "", "0.5")).to_csv(index=False).replace(",\n", "\n"),
        LOG.assign(correct=100 * LOG.reward.expanding().mean()).to_csv(index=False),
        LOG.assign(animal=LOG.animal.where(LOG.trial == 1, '"')).to_csv(index=False),
        LOG.assign(note="a\x0cb\u2028c").to_csv(),
        pd.concat([LOG.assign(trial=2 * LOG.trial), LOG[-1:].assign(trial=99, choice="NA")]).to_csv(),
    ],
    ids=[
        "windows",
        "legend and footer",
        "padded",
        "spaces",
        "long note",
        "ragged",
        "no last cell",
        "percent correct",
        "ditto",
        "other line breaks",
        "omission",
    ],
)
def test_text_as_labs_save_it(text):
    Path("log.csv").write_bytes(text.encode())
    assert by_animal(read("log.csv")[0].drop_nulls("choice")) == CLEAN


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({5: '"stuck'}, "line 6: a quote"),
        ({5: '"stuck', 6: 'by 5"'}, "line 6: a quote"),
        ({5: "a,b"}, "line 6: has more cells"),
    ],
)
def test_a_note_cannot_swallow_rows(edits, message):
    lines = LOG.assign(note="").to_csv(index=False).splitlines()
    Path("log.csv").write_text("\n".join(line + edits.get(number, "") for number, line in enumerate(lines)))
    with pytest.raises(DistmazeError, match=message):
        read("log.csv")


def test_a_header_among_the_trials_is_refused():
    header, *lines = R1[["choice", "outcome", "reward"]].to_csv(index=False).splitlines()
    for rows, message in (([*lines[:9], header], "above the header"), ([header, *lines, header], "comes again")):
        Path("log.csv").write_text("\n".join([*rows, *lines]))
        with pytest.raises(DistmazeError, match=message):
            read("log.csv")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("session,choice,reward,licks|1,left,1,7|session,choice,licks,reward|2,left,5,0", "line 3: the header comes"),
        ("session,choice,reward|1,left,1|session,reward,choice|2,0,left", "line 3: the header comes"),
        ("Rat R1|session,choice,reward|1,left,1|Rat R2|session,choice,reward|2,left,0", "line 4: 'Rat R2' stands"),
        ("choice,reward,licks|left,1,7|left,5|right,0,1", "line 3: has fewer cells"),
        ("choice,reward,licks|left,1,7|left,1|right,0,1", "line 3: has fewer cells"),
        ("choice reward licks|left 1 7|left   1|right 0 3", "line 3: has fewer cells"),
        ("choice reward licks|left   1      7|left          5|right         1", "line 3: has fewer cells"),
    ],
)
def test_cells_under_the_wrong_titles_are_refused(lines, message):
    Path("log.csv").write_text(lines.replace("|", "\n"))
    with pytest.raises(DistmazeError, match=message):
        read("log.csv")


def test_a_note_under_the_table_is_no_session():
    Path("log.csv").write_text(R1.drop(columns="trial").to_csv(index=False) + "exported on Monday\n")
    log, remarks = read("log.csv")
    assert by_animal(log) == {"log": CLEAN["R1"]} and "line 26" in remarks[0]


@pytest.mark.parametrize("name", ["log.mat", "log.npz", "log.dat"])
def test_a_binary_file_is_told_to_be_exported(name):
    with Path(name).open("wb") as file:
        np.savez(file, choice=np.arange(50))
    with pytest.raises(DistmazeError, match=r"export .* as CSV"):
        read(name)


@pytest.mark.parametrize(
    ("place", "keeps_sessions", "pattern"),
    [
        ("{animal}/day{session}", False, None),
        ("{animal}/2024-03-0{session}_1{session}-00", False, None),
        ("{animal}", True, None),
        ("{animal}_{session}", False, "{animal}_{session}"),
        ("day{session}/{animal}", False, "{session}/{animal}"),
        ("{animal}/trials", True, "{animal}/*"),
        ("{animal}/S0{session}", False, None),
        ("{animal}/acq{session}", False, None),
        ("rat_{animal}_day_{session}", False, "rat_{animal}_{session}"),
        ("{animal}/2024-03-0{session}/trials", False, "{animal}/{session}/*"),
        ("{animal}_day{session}", True, "{animal}_*"),
        ("{animal}_2024-03-0{session}", True, "{animal}_*"),
    ],
)
def test_files_and_folders_name_what_no_column_does(place, keeps_sessions, pattern):
    paths = []
    for _, own in LOG.groupby(["animal", "session"] if "{session}" in place else "animal"):
        paths.append(Path(place.format(**own.iloc[0]) + ".csv"))
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        own[TRIAL + ["session"] * keeps_sessions].to_csv(paths[-1], index=False)
    if pattern:
        with pytest.raises(DistmazeError, match=re.escape(f'file_name = "{pattern}" (animals: R1, R2)')):
            read(paths)
    assert by_animal(read(paths[::-1], file_name=pattern)[0]) == CLEAN


def saved_as(*names):
    for name in names:
        Path(name).parent.mkdir(exist_ok=True)
        R1[:8][TRIAL].to_csv(name, index=False)
    return list(names)


@pytest.mark.parametrize("animals", [["S01", "S02"], ["1", "2"]])
def test_numbered_files_may_be_animals(animals):
    paths = saved_as(*(f"data/{animal}.csv" for animal in animals))
    with pytest.raises(DistmazeError, match=re.escape(f'"{{animal}}" (animals: {", ".join(animals)})')):
        read(paths)
    assert list(by_animal(read(paths, file_name="{animal}")[0])) == animals


def test_a_name_that_splits_in_two_ways_is_refused_if_that_changes_the_animals():
    with pytest.raises(DistmazeError, match="splits their names in two ways") as refusal:
        read(saved_as("rat_R1_day1.csv", "rat_R2_day1.csv"), file_name="{animal}_{session}")
    assert set(re.findall(r"animals: (.*?)\)", str(refusal.value))) == {"R1, R2"}
    paths = saved_as("R1_2024-03-01_10-00.csv", "R1_2024-03-02_09-00.csv", "R2_2024-03-01_11-00.csv")
    assert list(by_animal(read(paths, file_name="{animal}_{session}")[0])) == ["R1", "R2"]


def test_a_blank_is_no_zero_in_a_workbook_that_hides_its_errors():
    def row(*cells):
        inside = "".join(
            f'<table:table-cell office:value-type="string"><text:p>{cell}</text:p></table:table-cell>' for cell in cells
        )
        return f"<table:table-row>{inside}</table:table-row>"

    rows = row("choice", "a", "b") + row("left", 1, 0) + row("left", 0, "")
    with ZipFile("log.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="trials">{rows}</table:table>')
    with pytest.raises(DistmazeError, match=r"line 3: b is blank or an error.*save it as \.xlsx"):
        read("log.ods", columns={"reward": ["a", "b"]})
    assert read("log.ods", columns={"reward": "a"})[0]["reward"].to_list() == [1, 0]


def workbook(tabs, edit=lambda sheet: None):
    """`edit` is given the last tab."""
    with xlsxwriter.Workbook("log.xlsx") as book:
        for name, table in tabs.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate([table.columns, *table.to_numpy().tolist()]):
                sheet.write_row(number + 2, 1, row)
        edit(sheet)
    return "log.xlsx"


def test_a_workbook_s_sheets():
    tabs = {"C3.1": R1, "C3.2": R1, "lists": pd.DataFrame({"choice": ["left", "right"]})}
    log, remarks = read(workbook(tabs))
    assert by_animal(log) == {"C3.1": CLEAN["R1"], "C3.2": CLEAN["R1"]} and "(lists)" in remarks[0]
    for last, edit in ((R1.rename(columns={"choice": "side"}), lambda sheet: None), (R1, lambda sheet: sheet.hide())):
        with pytest.raises(DistmazeError, match=r'log.xlsx/B: .*sheets = \["A"\]'):
            read(workbook({"A": R1, "B": last}, edit))
        assert by_animal(read("log.xlsx", sheets=["A"])[0]) == {"log": CLEAN["R1"]}


@pytest.mark.parametrize("value", ["#DIV/0!", "#N/A", "", 0])
def test_a_cell_with_no_value_is_refused_only_where_it_is_used(value):
    workbook({"trials": LOG.assign(extra=0)}, lambda sheet: sheet.write_formula("H9", "=1/A1", None, value))
    with pytest.raises(DistmazeError, match=r"line 9: extra is #.* has no value"):
        read("log.xlsx", columns={"reward": ["reward", "extra"]})
    assert by_animal(read("log.xlsx")[0]) == CLEAN


def test_a_merged_cell_holds_for_all_its_rows():
    workbook({"trials": LOG.assign(forced="")}, lambda sheet: sheet.merge_range("H4:H6", 1))
    assert read("log.xlsx")[0]["forced"].to_list()[:4] == [1, 1, 1, None]


@pytest.mark.filterwarnings("ignore:EnumData is experimental")
def test_nwb_columns_of_every_kind():
    import pynwb

    paths = []
    for session, own in R1.groupby("session"):
        start = datetime(1970, 1, 1, tzinfo=UTC)
        file = pynwb.NWBFile("test", str(session), start, subject=pynwb.file.Subject(subject_id="R1"))
        kinds = {"reward": {"enum": [1, 0]}, "drops": {"index": True}, "licks": {"index": True}}
        for name in ("choice", "outcome", "reward", "drops", "licks"):
            file.add_trial_column(name, name, **kinds.get(name, {}))
        for row in own.itertuples():
            cells = {"choice": row.choice.encode(), "outcome": row.outcome, "reward": row.reward}
            file.add_trial(1.0 * row.trial, row.trial + 0.5, drops=[1.0] * row.reward, licks=[0.1, 0.2], **cells)
        paths.append(f"day{session}.nwb")
        with pynwb.NWBHDF5IO(paths[-1], "w") as writer:
            writer.write(file)
    for reward in ("reward", "drops"):
        assert by_animal(read(paths, file_name="{session}", columns={"reward": reward})[0]) == {"R1": CLEAN["R1"]}
    assert read(paths[0])[0]["session"][0] == "1970-01-01T00:00:00+00:00"
    with pytest.raises(DistmazeError, match=r"licks is .*not one value"):
        read(paths[0], columns={"reward": "licks"})


def test_a_visible_sheet_of_lists_is_no_animal():
    lists = pd.DataFrame({"choice": ["left", "right"], "reward": [0, 1]})
    with pytest.raises(DistmazeError, match=r'log.xlsx/lists: .*sheets = \["R1"\]'):
        read(workbook({"R1": R1.drop(columns="trial"), "lists": lists}))


@pytest.mark.parametrize("count", ["0", "s"])
def test_an_ending_that_all_files_share_is_no_session(count):
    paths = saved_as(f"R1_{count}1_task.csv", f"R1_{count}2_task.csv", f"R2_{count}1_task.csv")
    log, _ = read(paths, file_name="{animal}_{session}")
    assert log["animal"].to_list() == ["R1"] * 16 + ["R2"] * 8


@pytest.mark.parametrize(
    ("names", "pattern"),
    [
        (["M1/WT1.csv", "M1/WT2.csv"], None),
        (["monday/log1.csv", "monday/log2.csv", "tuesday/log1.csv", "tuesday/log2.csv"], None),
        (["mon/1.csv", "mon/2.csv", "tue/1.csv", "tue/2.csv"], None),
        (["MondayAM/1.csv", "MondayAM/2.csv", "MondayPM/1.csv", "MondayPM/2.csv"], None),
        (["M1_rat3_acq.csv", "M1_rat4_acq.csv"], "{animal}_{session}"),
    ],
)
def test_files_that_may_be_of_several_animals_are_not_pooled(names, pattern):
    with pytest.raises(DistmazeError, match="these name no animal"):
        read(saved_as(*names), file_name=pattern)


def test_a_short_row_is_judged_by_its_own_file_s_columns():
    Path("a.csv").write_text("animal session choice reward rt\nR1 1 left 1 0.52\nR1 1 left 0 0.4\n")
    Path("b.csv").write_text("animal session choice rt reward box\nR2 1 left 0.5 1 1\nR2 1 left   0 1\n")
    with pytest.raises(DistmazeError, match=r"b\.csv, line 3: has fewer cells"):
        read(["a.csv", "b.csv"])
