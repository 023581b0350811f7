"""Reading labs' logs: spellings, numbers and codes, and that every row and reward is accounted for."""

import re
import tomllib
from pathlib import Path
from random import Random
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from example_logs import CLEAN, LOG, R1, UNNUMBERED, by_animal, read, written
from log_spellings import make_trials, save, spell

import distmaze
from distmaze import DistmazeError
from distmaze.fitting.config import FitFile
from distmaze.fitting.reading import how_it_was_read
from distmaze.storage.tables import write_frame
from distmaze.trials.reading.config import LogFormat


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


@pytest.mark.parametrize(("decimal", "rewards"), [(",", [500, 1250, 1255]), (".", [500, 1.25, 1.255])])
def test_the_config_s_decimal_mark_holds_for_text_in_a_data_frame(decimal, rewards):
    frame = {"animal": ["R1"] * 3, "session": [1] * 3, "choice": ["left"] * 3, "reward": ["500", "1.250", "1.255"]}
    assert read(frame, decimal=decimal)[0]["reward"].to_list() == rewards
    only_with_a_point = frame | {"reward": ["1.250", "0.500", "0.000"]}
    assert read(only_with_a_point, decimal=decimal)[0]["reward"].to_list() == [1.25, 0.5, 0]


def test_the_keys_that_affect_reading_are_those_that_the_reader_uses():
    folder = Path(distmaze.__file__).parent / "trials" / "reading"
    source = "".join(path.read_text() for path in folder.rglob("*.py"))
    assert set(re.findall(r"\bconfig\.(\w+)", source)) & set(FitFile.model_fields) == set(LogFormat.model_fields)
