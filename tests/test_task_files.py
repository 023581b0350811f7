import tomllib
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st
from reference import PlainTask

from distmaze import DistmazeError, load_task
from distmaze.documents import SHIPPED
from distmaze.world.language.schema import Outcome, TaskFile, TaskRule

CUED = (SHIPPED / "tasks" / "cued.toml").read_text()


def load(text, **options):
    Path("my.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_task("my.toml", **options)


@pytest.mark.parametrize(
    ("name", "states", "optimum", "chance", "memoryless"),
    [("cued", 21, 27.223715, 1.055393, 27.223715), ("kirth", 84, 20.0, 0.832200, 4.2049)],
)
def test_known_values(name, states, optimum, chance, memoryless):
    task = load_task(name)
    assert (task.states, task.observations) == (states, 21)
    assert (task.optimum, task.chance) == pytest.approx((optimum, chance), abs=5e-7)
    assert task.best_memoryless.reward == pytest.approx(memoryless, abs=5e-5)
    assert task.evaluate(task.best_memoryless.policy) == pytest.approx(task.best_memoryless.reward)


@pytest.mark.parametrize(
    ("name", "optimum", "memoryless"),
    # By counting: 6 moves a reward; 5 steps a trial, half won by guessing; 50 pokes at 0.8 or 0.5; 22 steps a drink.
    [("wtrack", 16, None), ("delayed_cue", 20, 10), ("reversal", 40, 25), ("labyrinth", 18, 18)],
)
def test_lab_tasks(name, optimum, memoryless):
    task = load_task(name)
    assert task.optimum == pytest.approx(optimum)
    assert memoryless is None or task.best_memoryless.reward == pytest.approx(memoryless)


def test_the_labyrinth_is_a_binary_tree():
    doors = load_task("labyrinth").layout.maze.doors
    degree = (doors != np.arange(len(doors))[:, None]).sum(axis=1)
    assert ((degree == 3).sum(), (degree == 1).sum(), degree.sum() / 2) == (63, 64 + 1, len(doors) - 1)


@pytest.mark.parametrize("name", ["cued", "kirth", "wtrack", "delayed_cue", "reversal"])
def test_shipped_tasks_agree_with_a_plain_interpreter(name):
    """Which reads the same task written out rule by rule, as format 1 shipped it."""
    spelt_out = Path(__file__).with_name("spelt_out") / f"{name}.toml"
    task, plain = load_task(name, steps=25), PlainTask(tomllib.loads(spelt_out.read_text()) | {"steps": 25})
    assert load_task(spelt_out).references[:6] == pytest.approx(load_task(name).references[:6], rel=1e-4)
    assert task.optimum == pytest.approx(plain.reward())
    assert task.chance == pytest.approx(plain.reward(lambda _: np.full(len(task.actions), 1 / len(task.actions))))


def random_table(random):
    def some(names):
        return random.choice(names, random.integers(1, len(names) + 1), replace=False).tolist()

    parts = {"chamber": ["a", "b", "3", "r2c1", "e"], "texture": ["X", "Y"], "memory": ["m", "n", "7"]}
    actions = some(["north", "east", "south", "west", "stay", "nosepoke"])
    conditions, rules = parts | {"action": actions, "into": parts["chamber"]}, []
    for _ in range(random.integers(4)):
        when = {key: some(names) for key, names in conditions.items() if random.random() < 0.35}
        then = [
            {"chance": chance, "reward": random.normal(), "end": bool(random.random() < 0.2)}
            | {key: some(names) for key, names in parts.items() if random.random() < 0.3}
            for chance in random.dirichlet(np.ones(random.integers(1, 4))).tolist()
        ]
        rules.append({"when": when, "then": then})
    return {
        "map": "a b 3\n+ e .",
        "walls": [["b", "e"]] * random.integers(2),
        "textures": parts["texture"],
        "memory": parts["memory"],
        "floors": {str(random.choice(["X", "rough"])): some(parts["chamber"])},
        "actions": actions,
        "start": {key: some(names) for key, names in parts.items() if key == "chamber" or random.random() < 0.5},
        "steps": 6,
        "rule": rules,
    }


def test_random_tasks_agree_with_a_plain_interpreter():
    random, checked = np.random.default_rng(0), 0
    for _ in range(150):
        table = random_table(random)
        try:
            task, plain = load(tomli_w.dumps(table)), PlainTask(table)
        except DistmazeError as error:
            assert "can never match" in str(error)
            continue
        policy = random.dirichlet(np.ones(len(task.actions)), task.observations)
        by_name = dict(zip(zip(*task.observation_labels().values(), strict=True), policy, strict=True))
        assert task.optimum == pytest.approx(plain.reward())
        assert task.evaluate(policy) == pytest.approx(plain.reward(by_name.__getitem__))
        assert task.chance - 1e-9 <= task.best_memoryless.reward <= task.optimum + 1e-9
        checked += 1
    assert checked > 80


def test_revealing_memory_makes_kirth_solvable():
    task = load_task("kirth", reveal_memory=True)
    assert (task.observations, task.best_memoryless.reward) == (84, pytest.approx(20))


@pytest.mark.parametrize(
    "text",
    [
        b"\xef\xbb\xbf" + CUED.encode(),
        CUED.replace("\n", "\r\n"),
        CUED.replace("\n", "\n\n \t"),
        CUED.replace("nosepoke", "NosePoke").replace("when", "When").replace('texture = "A"', 'TEXTURE = "a"'),
        CUED.replace("chamber = 3", 'chamber = "3"').replace("5 4 1", "5\t4  1"),
        CUED.replace('"A"', '"कपड़ा"').replace('"B"', '"é"', 1).replace('"B"', '"e\u0301"'),
    ],
)
def test_files_as_people_save_them(text):
    assert load(text).optimum == pytest.approx(27.223715)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("textures =", "texturs =", "unknown key 'texturs'; did you mean 'textures'"),
        ('"nosepoke"', '"nosepok"', r"rule 1.when.action: .* did you mean 'nosepoke'"),
        ("chamber = 5", "chamber = 9", "rule 2.when.chamber: no chamber is named '9'"),
        ("reward = 1,", "chance = 0.5,", "rule 1: the probabilities .* sum to 0.5"),
        ("reward = 1,", "reward = nan,", "rule 1.then 1.reward: .*finite"),
        ("reward = 1,", "reward = true,", "rule 1.then 1.reward"),
        ('chamber = 5, texture = "B"', 'chamber = 3, texture = "A"', "rule 2: can never match, .*rule 1"),
        ('chamber = 5, texture = "B"', "chamber = 5, into = 7", "rule 2: can never match"),
        ("steps = 100", "steps = 0", "steps: .*greater"),
        ("steps = 100", "", "steps: is missing"),
        ("steps = 100", "steps = 100\nwalls = [[5, 7]]", "walls 1: .*share no door"),
        ("steps = 100", "steps = 100\nfloors = { x = 1, y = 1 }", "floors.y: chamber '1' has a floor"),
        (". . 2 . .", "    2", "map, row 2: has 1 cells"),
        (". . 2 . .", ". . 5 . .", "map, row 2, column 3: a second chamber"),
        (". . 2 . .", ". . =2 . .", "map, row 2, column 3: '=2' is not a name"),
        ('["A", "B", "C"]', '["A", "B", "A"]', "textures: 'A' is listed twice"),
        ("steps = 100", "steps = = 100", "not valid TOML: .*line 9"),
    ],
)
def test_a_fault_is_named_with_its_file_and_place(old, new, message):
    with pytest.raises(DistmazeError, match=f"^my.toml: .*{message}"):
        load(CUED.replace(old, new, 1))


def test_a_rule_that_no_episode_reaches_is_noted():
    text = 'map = "a b . c"\nstart = { chamber = "a" }\nsteps = 5\n[[rule]]\nwhen = { chamber = "c" }\nthen = {}'
    assert load(text).layout.idle_rules == (1,)


def grid(side, extra=""):
    return f'map = """\n{("+ " * side + chr(10)) * side}"""\nstart = {{ chamber = "r1c1" }}\nsteps = 10\n{extra}\n'


def test_a_300_by_300_maze_with_three_textures_loads():
    task = load(grid(300, 'textures = [1, 2, 3]\n[[rule]]\nwhen = { into = "r3c3" }\nthen = { reward = 1 }'))
    assert (task.states, task.optimum) == (270_000, pytest.approx(7))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (grid(100, f"textures = {list(range(1000))}\nmemory = {list(range(1000))}"), "states .* limit"),
        (
            grid(30, f"memory = {list(range(1000))}\n[[rule]]\nwhen = {{}}\nthen = {{ memory = {list(range(1000))} }}"),
            "outcomes .* limit",
        ),
        (grid(300).replace("steps = 10", "steps = 1000000"), "lower `steps`"),
        ("#" * (16 * 2**20 + 1), "larger than the limit"),
        (CUED.encode("utf-16"), "save the file as UTF-8"),
    ],
    ids=["states", "outcomes", "work", "bytes", "encoding"],
)
def test_limits(text, message):
    with pytest.raises(DistmazeError, match=message):
        load(text)


WORDS = st.sampled_from(["A", "a", "north", "nosepoke", "3", "none", "", "+", ".", "1 2", "r1c1", "é"])
KEYS = st.sampled_from(
    [
        *TaskFile.model_fields,
        *TaskRule.model_fields,
        *Outcome.model_fields,
        "chamber",
        "texture",
        "action",
        "into",
        "if",
    ]
)
VALUES = st.recursive(
    WORDS | st.integers(-2, 8) | st.floats() | st.booleans() | st.text(max_size=4) | st.dates(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS | WORDS, inner, max_size=3),
    max_leaves=6,
)


@given(st.sampled_from(["", "start", "when", "then"]), KEYS, VALUES)
def test_any_edit_gives_a_task_or_a_message(place, key, value):
    table = tomllib.loads(CUED)
    (table if not place else table["start"] if place == "start" else table["rule"][1][place])[key] = value
    try:
        task = load(tomli_w.dumps(table))
    except DistmazeError as error:
        assert str(error).startswith("my.toml: ")
    else:
        assert task.chance <= task.optimum + 1e-6 * abs(task.optimum) + 1e-9


@given(st.integers(0, len(CUED)), st.integers(0, 6), st.binary(max_size=4))
def test_any_damage_gives_a_task_or_a_message(start, length, junk):
    try:
        assert load(CUED.encode()[:start] + junk + CUED.encode()[start + length :]).states > 0
    except DistmazeError as error:
        assert str(error).startswith("my.toml: ")
