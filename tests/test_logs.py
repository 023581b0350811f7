"""Reading labs' logs. What is read is compared with the trials that were written, and nothing is fitted."""

import re
import tomllib
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from random import Random
from types import SimpleNamespace
from zipfile import ZipFile

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from log_spellings import make_trials, save, spell

import distmaze
from distmaze import DistmazeError
from distmaze.fitting.config import FitFile, read_config
from distmaze.fitting.reading import how_it_was_read
from distmaze.storage.tables import write_frame
from distmaze.trials.reading.config import LogFormat
from distmaze.trials.reading.log import read_log
from distmaze.trials.reading.order.sessions import session_order

TRIAL = ["trial", "choice", "outcome", "reward"]
task = cache(distmaze.load_task)


def read(given, **config):
    """The log and the remarks. A pandas frame is saved as CSV first."""
    if isinstance(given, pd.DataFrame):
        given.to_csv("log.csv", index=False)
        given = "log.csv"
    file = read_config(config, {})
    return read_log(given if isinstance(given, list) else [given], file, [task("two_step")])


def by_animal(log):
    return {animal: own.select(TRIAL).rows() for (animal,), own in log.partition_by("animal", as_dict=True).items()}


def written(trials):
    """What `by_animal` should give for these rows, which are in order."""
    found = {}
    for row in trials:
        found.setdefault(row["animal"], []).append(tuple(row[name] for name in TRIAL))
    return found


_random = Random(0)
LOG = pd.DataFrame(
    {"animal": animal, "session": session, "trial": trial, "reward": _random.randrange(2)}
    | {name: _random.choice(["left", "right"]) for name in ("choice", "outcome")}
    for animal in ("R1", "R2")
    for session in (1, 2, 3)
    for trial in range(1, 9)
)
CLEAN = written(LOG.to_dict("records"))
UNNUMBERED = LOG.drop(columns="trial")
R1 = LOG[LOG.animal == "R1"].drop(columns="animal")


@pytest.mark.parametrize("seed", range(60))
def test_any_spelling_gives_the_clean_result_or_a_refusal_whose_config_line_gives_it(seed):
    random = Random(seed)
    trials = make_trials(random)
    spelling = spell(trials, random)
    path, config = save(spelling, random), spelling.config
    while True:
        try:
            log, _ = read(path, **config)
            break
        except DistmazeError as refusal:
            offered = [line for line in spelling.settles if line in str(refusal)]
            assert offered, refusal
            lines = spelling.settles.pop(offered[0])
            config = config | lines | {"columns": config["columns"] | lines.get("columns", {})}
    assert by_animal(log) == written(trials)


@pytest.mark.parametrize(
    "names",
    [
        "day1 day2 day7 day7_redo day10",
        "3 3a 3b 10",
        "-2 -1 0 1",
        "day-2 day-1 day0 day1",
        "W1D4 W1D5 W2D1",
        "3|May|2022|9am 3|May|2022|2pm 4|May|2022|8am",
        "13.05.2022|9.15 13.05.2022|14.00 14.05.2022|8.00",
        "3/13/2024|09-00-00|AM 3/13/2024|02-00-00|PM",
        "3/13/2024|9:00|a.m. 3/13/2024|1:00|p.|m. 3/13/2024|2:00_PM 3/13/2024|3:00||PM",
        "1 1.25 1.5 2",
        "w1d2 w1d10 w2d1 w2d2",
        "45352.375 45352.5 45353",
        "3/14/2024|9:05 3/14/2024|14:30 3/15/2024|9:10",
        "2024-03-01T11:00:00+02:00 2024-03-01T10:00:00Z 2024-03-01T06:00:00-05:00",
        "2024-03-01_9-05 2024-03-01_14-30 2024-03-02_08-00",
        "2024-03-01|11am 2024-03-01|1pm 2024-03-02|9am",
        "24-01-30 24-01-31 24-02-01",
        "30.01.24 31.01.24 01.02.24",
        "30012024 1022024 2022024",
        "30-Jan-2024 1-Feb-2024 2-April-2024",
        "Mar|30 Apr|2 Apr|11",
        "Day|1|AM Day|1|PM Day|2|AM",
        "Mar|1|AM Mar|1|PM Mar|2|AM",
        "123023 123123 10224",
        "January February April",
        "Mon|Mar|4|10:00:00|2024 Fri|Mar|8|09:00:00|2024 Mon|Apr|1|09:00:00|2024",
    ],
)
def test_sessions_with_one_reading_are_put_in_order_however_they_are_listed(names):
    names = [name.replace("|", " ") for name in names.split()]
    for listed in (names, sorted(names), names[::-1]):
        assert session_order(listed, None, (), False) == names


@pytest.mark.parametrize(
    "names",
    [
        "pre post",
        "hab1 hab2 train1 train2 test1",
        "saline1 drug2 saline3",
        "A B C",
        "01_hab_01 02_train_01 03_train_02",
        "day-1 day-2 day-10",
        "30-Dec 2-Jan",
        "1.1 1.2 1.9 1.10",
        "1.1 1.2 2.1",
    ],
)
def test_words_stay_as_listed(names):
    assert session_order(names.split(), None, (), False) == names.split()


@pytest.mark.parametrize(
    ("listed", "setting", "wanted"),
    [
        ("01/03/2024 01/04/2024 02/03/2024", "day first", [0, 2, 1]),
        ("01/03/2024 01/04/2024 02/03/2024", "month first", [0, 1, 2]),
        ("30.1. 31.1. 1.2.", "day first", [0, 1, 2]),
        ("26.1 27.1 3.2", "day first", [0, 1, 2]),
        ("1.10 1.2 1.3", "by number", [1, 2, 0]),
        ("1.10 1.2 1.3", "as decimals", [0, 1, 2]),
        ("29 30 1 2", "as listed", [0, 1, 2, 3]),
        ("box1_day2 box2_day1", "as listed", [0, 1]),
        ("drug2 saline1 saline3", "by number", [1, 0, 2]),
        ("D-3 D-2 D-1", "as listed", [0, 1, 2]),
        ("day-10 day-2 day-1", "by number", [2, 1, 0]),
        ("28-mai-23 02-juin-23 01-juil-23", "as listed", [0, 1, 2]),
        ("2024-03-13_(AM)_9:00 2024-03-13_(PM)_2:00", "as listed", [0, 1]),
        ("1_acq 2_acq 1_rev", "as listed", [0, 1, 2]),
        ("post pre", "as listed", [0, 1]),
        ("day1 day2 day3 day1_reversal", "as listed", [0, 1, 2, 3]),
        ("1A 2A 1B 2B", "as listed", [0, 1, 2, 3]),
        ("2803 2903 0104", "as listed", [0, 1, 2]),
        ("100% 80% 60%", "as listed", [0, 1, 2]),
        ("0mg 10mg 3mg", "as listed", [0, 1, 2]),
        ("FR1 FR5 FR3", "as listed", [0, 1, 2]),
        ("10324 10424 20324", "day first", [0, 2, 1]),
        ("10-Jan 11-Jan 20-Aug", "as listed", [0, 1, 2]),
        ("2-Jan 30-Dec 31-Dec", "by date", [1, 2, 0]),
        ("Mar1_01 Mar1_02 Mar2_01", "as listed", [0, 1, 2]),
        ("hab1 train1 train10 train2", "as listed", [0, 1, 2, 3]),
        ("28.Mai.2024 1.Juni.2024", "as listed", [0, 1]),
        ("2024-12-03 13/03/2024", "as listed", [0, 1]),
    ],
)
def test_sessions_with_two_readings_are_refused_until_the_config_chooses(listed, setting, wanted):
    listed = listed.split()
    with pytest.raises(DistmazeError, match=f'two orders.*session_order = "{setting}"'):
        session_order(listed, None, (), False)
    assert session_order(listed, setting, (), False) == [listed[place] for place in wanted]


def test_one_animal_s_dates_tell_how_another_s_are_meant():
    dates = {"R1": ["01/03/2024", "02/03/2024", "01/04/2024"], "R2": ["01/03/2024", "13/03/2024", "14/03/2024"]}
    log = LOG.assign(session=[dates[row.animal][row.session - 1] for row in LOG.itertuples()])
    assert by_animal(read(log.sort_values(["animal", "session", "trial"]))[0]) == CLEAN


TAKING_TURNS = LOG.sort_values(["session", "trial"]).rename(columns={"animal": "who", "trial": "n"})


def clock(trials):
    return [f"{10 + trial // 2}:00:00" for trial in trials]  # with ties


@pytest.mark.parametrize(
    ("log", "line"),
    [
        (LOG.rename(columns={"animal": "Subject"}), 'animal = "Subject"'),
        (UNNUMBERED.assign(session=np.arange(48) // 8).rename(columns={"animal": "x"}), 'animal = "x"'),
        (LOG.sort_values(["session", "trial"]).drop(columns="trial").rename(columns={"animal": "x"}), 'animal = "x"'),
        (TAKING_TURNS, 'animal = "who"'),
        (UNNUMBERED.rename(columns={"session": "when"}), 'session = "when"'),
        (LOG.rename(columns={"session": "run"}), 'session = "run"'),
        (UNNUMBERED.rename(columns={"session": "reversal_day"}), 'session = "reversal_day"'),
        (LOG.assign(trial=LOG.index).rename(columns={"session": "taskDay"}), 'session = "taskDay"'),
        (LOG.rename(columns={"trial": "x"}).sort_values("choice"), 'trial = "x"'),
        (UNNUMBERED.assign(x=LOG.trial * 7.3)[::-1], 'trial = "x"'),
        (UNNUMBERED.assign(x=LOG.trial * 7.3).iloc[[*range(40), *range(47, 39, -1)]], 'trial = "x"'),
        (UNNUMBERED.assign(time=LOG.trial * 7.3).sort_values("choice"), 'trial = "time"'),
        (UNNUMBERED.assign(x=clock(LOG.trial))[::-1], 'trial = "x"'),
        (UNNUMBERED.assign(x="T" + LOG.trial.astype(str))[::-1], 'trial = "x"'),
        (UNNUMBERED.assign(to_go=9 - LOG.trial), "trial = []"),
        (LOG.assign(trial=(LOG.trial - 1) % 4), "trial = []"),
        (LOG.assign(chamber=np.where(LOG.index == 3, "strat", "start")), "chamber = []"),
        (LOG.assign(correct=LOG.reward + 1), "correct = []"),
        (UNNUMBERED.assign(t0=3000 + LOG.trial * 12.5)[::-1], 'trial = "t0"'),
        (UNNUMBERED.rename(columns={"animal": "Subject (cue group)"}), 'animal = "Subject (cue group)"'),
        (LOG.assign(group=LOG.session), "group = []"),
    ],
)
def test_a_column_in_doubt_is_refused_and_the_line_that_is_offered_works(log, line):
    with pytest.raises(DistmazeError, match=re.escape(line)):
        read(log)
    assert by_animal(read(log, columns=tomllib.loads(line))[0]) == CLEAN


@pytest.mark.parametrize(
    ("title", "forced", "free"),
    [
        ("forcedTrials", 1, 0),
        ("free choice", 0, 1),
        ("kind", "Forced", "free"),
        ("kind", "Forced", "Unforced"),
        ("ForcedChoiceTrial", "T", "F"),
        ("free_choice", "F", "T"),
        ("is_forced", "x", ""),
    ],
)
def test_forced_trials_under_another_title_are_not_passed_over(title, forced, free):
    log = LOG.assign(**{title: np.where(LOG.trial < 3, forced, free)})
    with pytest.raises(DistmazeError, match=f'forced = "{title}"') as refusal:
        read(log)
    codes = tomllib.loads("".join(re.findall(r"forced = \{.*\}", str(refusal.value))))
    assert (
        read(log, columns={"forced": title}, codes=codes)[0]["forced"].fill_null(0).to_list()
        == (LOG.trial < 3).tolist()
    )


@pytest.mark.parametrize(("forced", "free"), [("L", ""), ("ja", "nein"), ("0", "1")])
def test_no_codes_are_offered_for_marks_whose_meaning_is_not_plain(forced, free):
    with pytest.raises(DistmazeError, match=r"give each of its values 1 \(forced\) or 0"):
        read(LOG.assign(forced_side=np.where(LOG.trial < 3, forced, free)))


def times(layout, start="2024-10-27 12:56", zone=None):
    """A minute for each trial."""
    moments = pd.Timestamp(start, tz="UTC") + pd.to_timedelta(LOG.trial, unit="min")
    return moments.dt.tz_convert(zone or "UTC").dt.strftime(layout)


@pytest.mark.parametrize(
    "cells",
    [
        times("%H:%M:%S"),
        times("%I:%M %p"),
        times("%I:%M\u202f%p"),
        times("1899-12-31 %H:%M:%S"),
        times("%m/%d/%Y %H:%M", "2024-10-31 23:56"),
        times("%Y-%m-%dT%H:%M:%S%z", "2024-10-27 00:56", "Europe/Berlin"),  # the clocks go back
    ],
)
def test_times_put_trials_in_order(cells):
    assert by_animal(read(LOG.assign(trial=cells).sort_values(["animal", "choice"]))[0]) == CLEAN


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (times("%I:%M:%S"), "12-hour clock"),
        (times("%Y-%m-%d %I:%M:%S"), "12-hour clock"),
        (times("%H:%M:%S", "2024-10-27 23:56"), "may pass midnight"),
        (times("%H:%M").where(LOG.index != 3, "25:61"), "line 5: trial '25:61' is not a time"),
        (LOG.trial.map(lambda trial: "1/2/2024 10:00" if trial < 5 else "2/1/2024 10:00"), "day or month first"),
    ],
)
def test_times_with_no_one_reading_are_refused(cells, message):
    with pytest.raises(DistmazeError, match=message):
        read(LOG.assign(trial=cells))


@pytest.mark.parametrize("title", ["timestamp", "trial"])
def test_times_on_several_days_are_not_one_session(title):
    stamps = [f"3/{row.session}/2024 10:0{row.trial}" for row in LOG.itertuples()]
    log = UNNUMBERED.drop(columns="session").assign(**{title: stamps})
    with pytest.raises(DistmazeError, match=r"line 10: has no column 'session'.*session = \[\]"):
        read(log)
    assert read(log, columns={"session": []})[0]["choice"].to_list() == LOG.choice.tolist()


def test_latencies_and_the_like_are_not_the_order_of_trials():
    random = np.random.default_rng(0)
    others = {title: random.random(48).round(2) for title in ("time", "Time (s)", "onset")}
    others["choice_time"] = [f"00:00:{seconds}" for seconds in random.integers(10, 60, 48)]
    others["run_time"] = [f"1:{seconds}" for seconds in random.integers(10, 60, 48)]
    others |= {"start": random.integers(1, 5, 48), "contingency": np.where(LOG.trial < 5, "80:20", "20:80")}
    others |= {"battery": 4.2 - LOG.trial / 500, "trials_left": 8 - LOG.trial, "clock": times("%I:%M:%S")}
    assert by_animal(read(UNNUMBERED.assign(reinforced=LOG.reward, **others))[0]) == CLEAN


def test_rows_whose_order_a_column_confirms_are_not_doubted():
    assert by_animal(read(UNNUMBERED.assign(trial_no=LOG.trial, to_go=9 - LOG.trial, group=""))[0]) == CLEAN


def test_animals_that_take_turns_are_given_away_by_their_counts():
    with pytest.raises(DistmazeError, match='animal = "who"'):
        read(TAKING_TURNS.replace({"R1": "Remy", "R2": "Emile"}))


def test_a_count_of_the_rows_is_no_animal():
    log = UNNUMBERED.drop(columns="animal").assign(session=np.arange(48) // 8, id=LOG.trial)
    assert len(read(log)[0]) == 48


def test_other_columns_are_reported_and_not_refused():
    random = np.random.default_rng(0)
    others = {"Chamber": "Box 2", "Path": "C:\\rats\\a.csv", "Target": "CA1", "Learning": "early", "Date": R1.session}
    others |= {"block": R1.trial // 5, "weight": 300 + R1.session, "rt": random.random(24), "licks": R1.trial % 3}
    log, remarks = read(R1.drop(columns="trial").assign(**others))
    assert by_animal(log) == {"log": CLEAN["R1"]} and not {"chamber", "path", "target", "learning"} & set(log.columns)
    assert all(title in " ".join(remarks) for title in others)


@pytest.mark.parametrize(
    ("log", "config", "message"),
    [
        (LOG.drop(columns="reward"), {}, "has no column 'reward'"),
        (LOG.rename(columns={"choice": "choise"}), {}, "no header with 'choice'; did you mean 'choise'"),
        (LOG.assign(reward="lots"), {}, "line 2: reward is 'lots'"),
        (LOG.assign(animal=LOG.animal.where(LOG.index != 3)), {}, "line 5: has no animal"),
        (LOG.assign(animal=LOG.animal.where(LOG.index != 3, "R01")), {}, "line 5: 'R01' may be the animal 'R1'"),
        (LOG.assign(session=LOG.session.astype(str).where(LOG.index != 3, "#REF!")), {}, "line 5: session is #REF!"),
        (LOG.assign(learning="#REF!"), {}, "line 2: learning is #REF!"),
        (LOG.assign(trial=1), {}, "line 3: trial 1 of session 1 comes twice"),
        (LOG[:0], {}, "has no trials"),
        (UNNUMBERED.assign(session=LOG.session % 2), {}, "session 1 of R1 begins a second time"),
        (LOG.assign(choice=LOG.choice.where(LOG.reward == 0)), {}, "put each reward on the row of the choice"),
        (LOG.assign(Reward=1), {}, "two columns are named"),
        (LOG, {"codes": {"choice": {"l": "left"}}}, "choice 'right' is not in codes.choice"),
        (LOG, {"codes": {"forced": {"x": 1}}}, "has no column 'forced' for codes.forced"),
        (LOG, {"session_order": "day first"}, 'cannot be ordered "day first"'),
        (LOG, {"file_name": "{rat}"}, "file_name: should hold"),
    ],
)
def test_a_fault_is_named_with_its_place(log, config, message):
    with pytest.raises(DistmazeError, match=message):
        read(log, **config)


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
    ("cells", "delimiter", "config", "wanted"),
    [
        (["1,000", "0,5"], ";", {}, [1, 0.5]),
        (["1,000", "0.5"], ";", {}, [1000, 0.5]),
        (["1.125", "0"], ",", {}, [1.125, 0]),
        (["1.125", "0"], ";", {"decimal": ","}, [1125, 0]),
        (["1 000,5", "\u22121"], ";", {}, [1000.5, -1]),
        (["Yes", "FALSE"], ",", {}, [1, 0]),
        (["0,5", "2"], ";", {"decimal": ",", "codes": {"reward": {"0,5": 1.125, "2": 0}}}, [1.125, 0]),
    ],
)
def test_numbers(cells, delimiter, config, wanted):
    R1[:2].assign(reward=cells).to_csv("log.csv", sep=delimiter, index=False)
    assert read("log.csv", **config)[0]["reward"].to_list() == wanted


def test_a_decimal_comma_does_not_apply_to_stored_numbers():
    assert read([R1.assign(reward=1.125)], decimal=",")[0]["reward"][0] == 1.125


def test_code_keys_may_be_bare_decimals():
    config = tomllib.loads('[codes.choice]\n1.0 = "left"\n"-1.00" = "right"')
    assert by_animal(read(LOG.assign(choice=np.where(LOG.choice == "left", 1, -1)), **config)[0]) == CLEAN


def test_names_and_trials_from_several_columns():
    log = LOG.assign(cage="C", block=(LOG.trial - 1) // 4, trial=(LOG.trial - 1) % 4)[::-1]
    found = by_animal(read(log, columns={"animal": ["cage", "animal"], "trial": ["block", "trial"]})[0])
    assert found == {f"C {animal}": rows for animal, rows in CLEAN.items()}


def test_text_that_was_escaped_for_spreadsheets_reads_back():
    with Path("log.csv").open("wb") as file:
        write_frame(file, pl.DataFrame(LOG.assign(phase="-light", group="=a").to_dict("list")))
    assert "'-light" in Path("log.csv").read_text()
    assert read("log.csv")[0].select("phase", "group").unique().rows() == [("-light", "=a")]


def test_data_frames():
    assert by_animal(read([LOG.set_index(["animal", "session"])])[0]) == CLEAN
    apart = read([own.drop(columns="animal") for _, own in LOG.groupby("animal")])[0]
    assert list(by_animal(apart).values()) == list(CLEAN.values())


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


def test_every_row_and_reward_is_accounted_for():
    cells = {"choice": ["left", "left", "", "left", "left", "right"], "reward": [1, 2, 4, 8, 16, 0]}
    log, _ = read(pd.DataFrame(cells).assign(skip=[0, 1, 0, 0, 0, 0], forced=[0, 0, 0, 0, 1, 0]))

    def account(rows, scored):
        steps = SimpleNamespace(action=np.array([0, 1]))
        subject = SimpleNamespace(name=log["animal"][0], row=np.array(rows), scored=np.array(scored), steps=steps)
        return how_it_was_read(log, [subject], ["left", "right"])

    *_, rewards, rows = account([0, 4, 5], [True, False, True])
    unused = "1 with no choice, 1 with a needed cell empty, 1 marked to skip"
    assert rewards.endswith(f"31 in all. Not used: 14 of that, on these rows: {unused}.")
    assert rows == f"Scored: 2 choices. Rows not scored: {unused}, 1 forced (the models still learn from these)."
    with pytest.raises(DistmazeError, match="line 2: this reward is on a row that cannot be used"):
        account([5], [True])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda log: log.assign(reward=log.reward.cumsum()), "line 4: the reward only ever rises, by 1"),
        (lambda log: log.assign(reward=(log.index % 3).to_numpy().cumsum()), "the reward only ever rises"),
        (lambda log: log.assign(reward=["500", "1.250"] * 20), "'1.250' could be 1.25 or 1250"),
        (lambda log: log.assign(reward=["999", "1.250"] * 20), "'1.250' could be 1.25 or 1250"),
        (lambda log: log.join(log.add_suffix(".1")), "'choice.1' seems to begin a second table"),
        (lambda log: log.drop(columns="session").assign(better=np.arange(40) // 20 + 1), "'better' .* may be that"),
    ],
)
def test_a_running_total_a_second_table_and_a_session_named_as_a_variable_are_refused(spoil, message):
    log = pd.DataFrame({"animal": "R1", "session": 1, "choice": ["left", "right"] * 20, "reward": [1, 0] * 20})
    with pytest.raises(DistmazeError, match=message):
        read(spoil(log))


def test_rewards_on_rows_of_their_own_are_refused_and_free_rewards_are_not():
    def session(number, choices, rewards):
        return pd.DataFrame({"animal": "R1", "session": number, "choice": choices, "reward": rewards})

    trials = session(1, ["left"] * 20, [1, 0] * 10)
    events = session(2, ["left", None] * 6, [0, 1] * 6)
    for log in (pd.concat([trials, events]), pd.concat([trials[:1].assign(session=2), events])):
        with pytest.raises(DistmazeError, match="this reward is on a row with no choice"):
            read(log)
    idle = session(2, ["left"] + [None] * 11, [0] + [1] * 11)
    for free in (idle.assign(skip=0), events.assign(session=1, skip=0), events.assign(skip=events.reward)):
        assert len(read(pd.concat([trials.assign(skip=0), free]))[0]) == 32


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


def test_trial_numbers_may_count_on_past_a_thousand():
    log, _ = read(R1[:2].assign(trial=["1,000", "999"], reward=[0, 1])[::-1])
    assert log["reward"].to_list() == [1, 0]


def test_a_short_row_is_judged_by_its_own_file_s_columns():
    Path("a.csv").write_text("animal session choice reward rt\nR1 1 left 1 0.52\nR1 1 left 0 0.4\n")
    Path("b.csv").write_text("animal session choice rt reward box\nR2 1 left 0.5 1 1\nR2 1 left   0 1\n")
    with pytest.raises(DistmazeError, match=r"b\.csv, line 3: has fewer cells"):
        read(["a.csv", "b.csv"])


@pytest.mark.parametrize(("decimal", "rewards"), [(",", [500, 1250, 1255]), (".", [500, 1.25, 1.255])])
def test_the_config_s_decimal_mark_holds_for_text_in_a_data_frame(decimal, rewards):
    frame = {"animal": ["R1"] * 3, "session": [1] * 3, "choice": ["left"] * 3, "reward": ["500", "1.250", "1.255"]}
    assert read(frame, decimal=decimal)[0]["reward"].to_list() == rewards
    only_with_a_point = frame | {"reward": ["1.250", "0.500", "0.000"]}
    assert read(only_with_a_point, decimal=decimal)[0]["reward"].to_list() == [1.25, 0.5, 0]


def test_a_phase_that_counts_from_a_lower_number_is_not_put_first_unasked():
    log = R1.assign(session=R1.session.map({1: 10, 2: 11, 3: 1}), phase=np.where(R1.session < 3, "train", "test"))
    with pytest.raises(DistmazeError, match=r'"as listed" \(10, 11, 1\)'):
        read(log)


def test_the_keys_that_affect_reading_are_those_that_the_reader_uses():
    folder = Path(distmaze.__file__).parent / "trials" / "reading"
    source = "".join(path.read_text() for path in folder.rglob("*.py"))
    assert set(re.findall(r"\bconfig\.(\w+)", source)) & set(FitFile.model_fields) == set(LogFormat.model_fields)
