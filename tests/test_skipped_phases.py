"""`only` gives groups different amounts of training."""

import polars as pl
import pytest

import distmaze
from distmaze import DistmazeError
from distmaze.trials.frames import as_frame

PHASES = [{"name": "early", "steps": 30}, {"name": "middle", "steps": 40}, {"name": "late", "steps": 20}]


def run(agent, phases, names=("less", "more"), **keys):
    agents = [agent | {"name": name} for name in names]
    design = {"tasks": "block_reversal", "agent": agents, "phase": phases, "seeds": 2} | keys
    return distmaze.run_study(design, serial=True)


def trials_of(study, group):
    return as_frame(study.trials).filter(pl.col("group") == group)


@pytest.mark.parametrize("agent", [{"method": "model_free"}, {}], ids=["tabular", "a3c"])
@pytest.mark.parametrize(
    ("number", "keys"),
    [(0, {}), (1, {"until": {"correct": 0.6, "over": 5}, "set": {"task.steps": 10}}), (2, {"learn": False})],
)
def test_a_group_that_skips_a_phase_is_as_in_a_study_without_it(agent, number, keys):
    def phases(**only):
        return [*PHASES[:number], PHASES[number] | keys | only, *PHASES[number + 1 :]]

    study = run(agent, phases(only="more"))
    without = run(agent, PHASES[:number] + PHASES[number + 1 :], ["less"])
    assert trials_of(study, "less").equals(trials_of(without, "less"))
    assert trials_of(study, "more").equals(trials_of(run(agent, phases(), ["more"]), "more"))
    assert list(dict.fromkeys(study.measures.groups["phase"])) == ["early", "middle", "late"]
    assert [len(study.experiment.phase_tasks(group)) for group in study.groups] == [3, 3]


def test_only_still_picks_who_gets_a_setting():
    study = run({"method": "model_free"}, [PHASES[0] | {"only": "more", "set": {"tabular.beta": 0, "task.steps": 9}}])
    less, more = (trials_of(study, group) for group in ("less", "more"))
    assert len(less) == len(more) == 60 and not less["choice"].equals(more["choice"])


def test_format_2_keeps_every_group_in_every_phase():
    study = run({"method": "model_free"}, [PHASES[0] | {"only": "more"}, PHASES[1]], format=2)
    assert len(trials_of(distmaze.run_study(resume=study.folder), "less")) == 2 * 70


@pytest.mark.parametrize(("only", "message"), [("more", "'less' is left out of every phase"), ([], "is empty")])
def test_faults(only, message):
    with pytest.raises(DistmazeError, match=message):
        run({"method": "model_free"}, [PHASES[0] | {"only": only}])
