"""The order of sessions and trials, in a fit and in `measure`."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from example_logs import CLEAN, LOG, R1, by_animal, read
from example_trials import THREE_SESSIONS, in_lower_case, values

import distmaze
from distmaze import DistmazeError
from distmaze.trials.reading.order.sessions import session_order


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


def test_a_phase_that_counts_from_a_lower_number_is_not_put_first_unasked():
    log = R1.assign(session=R1.session.map({1: 10, 2: 11, 3: 1}), phase=np.where(R1.session < 3, "train", "test"))
    with pytest.raises(DistmazeError, match=r'"as listed" \(10, 11, 1\)'):
        read(log)


@pytest.mark.parametrize(
    "columns",
    [
        {"session": np.repeat([29, 30, 1], 4)},
        {"session": np.repeat(["dose 10", "dose 0", "dose 5"], 4)},
        {"session": np.repeat(["01/03", "02/03", "01/04"], 4)},
        {"session": ["1", "1.0"] * 2 + ["2"] * 4 + ["3"] * 4},
        {"session": pd.to_timedelta(np.repeat([0, 2, 10], 4), "D"), "Correct": "85%"},
        {"trial": [1, 2] * 6},
        {"trial": [1, 2, 2, 3] * 3},
        {"Steps": "x", "Learning": "early", "Correct": "R", "group": np.nan},
    ],
)
def test_a_table_in_order_is_taken_as_listed(columns):
    found = distmaze.measure(THREE_SESSIONS.assign(**columns)).each.filter(measure="percent rewarded by session")
    assert found.select("level", "value").rows() == [("1", 25), ("2", 50), ("3", 75)]


@pytest.mark.parametrize("sessions", [[1, 2, 1, 2, 1, 2], [4, 5, 1, 2, 0, 1]])
def test_each_phase_may_count_its_own_sessions(sessions):
    table = THREE_SESSIONS.assign(phase=np.repeat(list("ABA"), 4), session=np.repeat(sessions, 2), trial=[1, 2] * 6)
    found = distmaze.measure(table).each.filter(measure="percent rewarded")
    assert found.select("phase", "value").rows() == [("A", 25), ("B", 50), ("A (2)", 75)]


@pytest.mark.parametrize(
    "naming", ["{}", "day{}", "2024-03-{:02}", "2024-03-01 {:02}:00", "{}/03/2024", "Mar {}, 2024"]
)
@pytest.mark.parametrize("seed", range(4))
def test_any_sort_of_a_table_gives_the_same_measures_as_the_clean_one_or_a_refusal(naming, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(product("ab", range(1, 15), range(1, 6)), columns=["animal", "session", "trial"])
    table["phase"] = random.permutation(["train", "reversal", "probe"])[
        (table.session * 5 + table.trial - random.choice([1, 3])) // 25 % 3
    ]
    table = table.assign(choice=random.choice(["L", "R"], len(table)), reward=random.integers(2, size=len(table)))
    clean = in_lower_case(distmaze.measure(table))
    table["session"] = table.session.map(naming.format)
    for keys in (["session"], ["trial"], ["phase"], ["phase", "session"], ["session", "trial"], ["reward"]):
        listed = table.sort_values(keys, ascending=list(random.random(len(keys)) < 0.5), kind="stable")
        try:
            assert in_lower_case(distmaze.measure(listed)).equals(clean)
        except DistmazeError:
            assert "phase" in keys


def test_each_phase_may_count_its_trials_through_the_sessions():
    table = pd.DataFrame({"phase": list("AABAAB"), "session": [1, 1, 1, 2, 2, 2], "trial": [1, 2, 1, 3, 4, 2]})
    measures = distmaze.measure(table.assign(animal="a", choice="L", reward=range(6)))
    assert values(measures, "total reward") == [1, 2, 7, 5]


def test_rows_newest_first_are_refused_where_each_phase_counts_its_sessions():
    table = pd.DataFrame({"phase": list("AAAABBBB"), "session": [1, 1, 2, 2] * 2, "trial": range(1, 9)})
    with pytest.raises(DistmazeError, match="name is in another phase too"):
        distmaze.measure(table.assign(animal="a", choice="L", reward=1)[::-1])


@pytest.mark.parametrize("keys", [["phase"], ["session", "phase"]])
def test_a_sort_by_phase_is_refused_where_trials_are_counted_through(keys):
    table = THREE_SESSIONS.assign(phase=["train"] * 6 + ["reversal"] * 6, trial=range(1, 13))
    assert values(distmaze.measure(table), "total reward") == [3, 3]
    with pytest.raises(DistmazeError, match="a phase above it has later trials"):
        distmaze.measure(table.sort_values(keys, kind="stable"))


def test_durations_are_days():
    table = THREE_SESSIONS.assign(session=pd.to_timedelta(np.repeat([10, 2, 0], 4), "D"))
    assert values(distmaze.measure(table), "percent rewarded by session", "1") == [75]


def test_a_session_that_is_pasted_twice_is_refused():
    session = THREE_SESSIONS.assign(session=1, trial=range(1, 13))
    with pytest.raises(DistmazeError, match="row 13 of the table: it and later rows repeat"):
        distmaze.measure(pd.concat([session, session]))
    in_phases = THREE_SESSIONS.assign(phase=np.repeat(list("AAB"), 4))
    corrected = session.assign(session=0, trial=[1, *range(1, 12)], reward=[0] + [1] * 11)
    for doubled in (
        pd.concat([session, session]).sort_values("trial"),
        pd.concat([in_phases, in_phases]),
        pd.concat([corrected, session, session]),
    ):
        with pytest.raises(DistmazeError, match="repeat earlier trials"):
            distmaze.measure(doubled)
    assert values(distmaze.measure(pd.concat([session, session.assign(reward=1)])), "percent rewarded") == [75]


def test_each_phase_may_count_its_sessions_afresh():
    table = pd.DataFrame(product("AB", [1, 2], [1, 2]), columns=["phase", "session", "trial"])
    measures = distmaze.measure(table.assign(animal="a", choice="L", reward=range(8)))
    assert values(measures, "reward per trial by session", "2") == [2.5, 6.5]
