"""Columns of a log that the config does not name, and columns that give the order of trials."""

import re
import tomllib

import numpy as np
import pandas as pd
import pytest
from example_logs import CLEAN, LOG, R1, UNNUMBERED, by_animal, read

from distmaze import DistmazeError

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


def test_trial_numbers_may_count_on_past_a_thousand():
    log, _ = read(R1[:2].assign(trial=["1,000", "999"], reward=[0, 1])[::-1])
    assert log["reward"].to_list() == [1, 0]
