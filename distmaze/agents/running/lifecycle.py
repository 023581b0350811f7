"""Starting a rule, copying what it has learned into another, and saving it."""

from collections.abc import Container, Mapping
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from distmaze.agents.methods import blaming
from distmaze.agents.parts.offers import Offers
from distmaze.agents.parts.part import Part
from distmaze.agents.rule import FREE_FOR_USERS, GIVEN_TO_A_RULE, Rule, TaskView
from distmaze.agents.running.record import is_own
from distmaze.agents.running.runner import file_of
from distmaze.errors import DistmazeError
from distmaze.world.sampling import generator, new_stream

# A user's rule may change these, though it is given them.
_MAY_BE_REPLACED = ("offered", "time_limit", "action_names")
# And it may use these names for its own attributes, since distmaze does not look them up on a started rule.
_MAY_BE_HIDDEN = (*FREE_FOR_USERS, "fitted", "unused", "parameters", "uses", "start")

# No log could hold an action drawn at a time limit, and nobody reads a fitted rule's list of planning updates.
FOR_FITTING = {"draws_at_limit": False, "logs_planning": False}


class Streams(NamedTuple):
    """A learner's three sources of random numbers."""

    world: np.ndarray
    acting: np.ndarray
    learning: np.ndarray

    @classmethod
    def from_seed(cls, seed: int) -> Streams:
        """Independent streams that repeat for a given seed."""
        random = generator(seed, "tabular")
        return cls(new_stream(random), new_stream(random), new_stream(random))

    def copy(self) -> Streams:
        """Streams that go on from the same place, independently of these."""
        return Streams(self.world.copy(), self.acting.copy(), self.learning.copy())


def given_to(view: TaskView) -> dict[str, Any]:
    """The attributes that tell a rule about its task."""
    observations, actions = view.offered.shape
    offers = Offers(view.offered)
    return {
        "observations": observations,
        "actions": actions,
        "action_names": view.action_names,
        "offered": offers.offered,
        "time_limit": view.model.steps,
        "task_view": view,
        "task_offers": offers,
        "chance_buffer": np.zeros(actions),
    }


def start_rule(
    family: type[Rule], about_task: Mapping[str, Any], parameters: Mapping[str, float], streams: Streams
) -> Rule:
    """A rule with no experience. Call `enter_task` on it next.

    Args:
        family: Its class.
        about_task: What `given_to` returns, and any switches such as `draws_at_limit`.
        parameters: A value for each of its parameters.
        streams: Its random numbers.
    """
    given = dict(about_task)
    given["acting_stream"] = streams.acting
    given["learning_stream"] = streams.learning
    given["given_parameters"] = parameters
    rule = object.__new__(family)
    vars(rule).update(given)
    # Biases are left out. Their names differ between tasks, and the rule would be compiled again for each.
    vars(rule).update({name: value for name, value in parameters.items() if hasattr(family, name)})
    with blaming(file_of(family)):
        rule.start()
        if is_own(family):
            _check_names(rule, given)
    return rule


def _check_names(rule: Rule, given: Mapping[str, Any]) -> None:
    """Refuse a user's rule that keeps something of its own under a name that distmaze relies on."""
    for name, value in vars(rule).items():
        if name in given:
            is_as_given = value is given[name] or np.array_equal(value, given[name])
            clashes = not (is_as_given or name in _MAY_BE_REPLACED)
        else:
            clashes = hasattr(Rule, name) and name not in _MAY_BE_HIDDEN
        if clashes:
            raise ValueError(f"every rule has a `{name}`, which distmaze sets; give yours another name")


def enter_task(rule: Rule, rows: np.ndarray) -> None:
    """Make a rule ready to act, with parameters among `rows` [rows, parameters]."""
    with blaming(file_of(type(rule))):
        rule.expect_parameters(rows)
        rule.enter_task()


def learned_attributes(holder: Rule | Part) -> dict[str, Any]:
    """What a rule or a part holds, other than what it was given. A rule may change its parameters, so they count."""
    given = GIVEN_TO_A_RULE if isinstance(holder, Rule) else ()
    return {name: value for name, value in vars(holder).items() if name not in given}


def carry_over(old: Rule | Part, new: Rule | Part, left_out: Container[str] = ()) -> None:
    """Copy what `old` has learned into `new`, which has just started in another task.

    Observations keep their numbers, so an old table is the top left corner of the new one.
    """
    for name, learned in learned_attributes(old).items():
        if name in left_out or isinstance(learned, Offers):
            continue
        fresh = getattr(new, name, None)
        if isinstance(learned, Part) and isinstance(fresh, Part):
            carry_over(learned, fresh)
        elif isinstance(learned, np.ndarray) and isinstance(fresh, np.ndarray) and fresh.ndim == learned.ndim:
            fresh = fresh.astype(learned.dtype, copy=False)
            corner = tuple(slice(length) for length in np.minimum(fresh.shape, learned.shape))
            fresh[corner] = learned[corner]
            setattr(new, name, fresh)
        else:
            setattr(new, name, deepcopy(learned))


def state_as_arrays(holder: Rule | Part, prefix: str) -> dict[str, np.ndarray]:
    """Copies of all that a rule has learned, by dotted names such as `rule.q.values`."""
    arrays: dict[str, np.ndarray] = {}
    for name, value in learned_attributes(holder).items():
        key = f"{prefix}.{name}"
        if isinstance(value, Part):
            arrays |= state_as_arrays(value, key)
        elif sparse.issparse(value):
            entries = value.tocoo()
            arrays[key] = np.array([entries.row, entries.col, entries.data])
        elif isinstance(value, int | float | np.generic | np.ndarray) and np.asarray(value).dtype != object:
            arrays[key] = np.array(value)
        else:
            raise DistmazeError(
                f"{type(holder).__name__} cannot be saved, as self.{name} is a {type(value).__name__}; "
                "keep what it learns in numbers and numpy arrays"
            )
    return arrays


def load_arrays(holder: Rule | Part, prefix: str, arrays: Mapping[str, np.ndarray]) -> None:
    """The reverse of `state_as_arrays`, into a rule that has just started."""
    for name, value in learned_attributes(holder).items():
        if isinstance(value, Part):
            load_arrays(value, f"{prefix}.{name}", arrays)

    for key, saved in arrays.items():
        owner, _, name = key.rpartition(".")
        if owner != prefix:
            continue
        fresh: Any = getattr(holder, name, None)
        if sparse.issparse(fresh):
            rows, columns, entries = saved
            setattr(holder, name, sparse.csr_array((entries, (rows.astype(int), columns.astype(int))), fresh.shape))
        elif isinstance(fresh, np.ndarray) and (fresh.shape, fresh.dtype) == (saved.shape, saved.dtype):
            fresh[...] = saved  # in place, as one array may go by two names
        elif is_own(type(holder)) or not (isinstance(fresh, np.ndarray) or saved.ndim):
            setattr(holder, name, saved.copy() if saved.ndim else saved.item())
        else:  # compiled code does not check a shipped rule's indices
            raise DistmazeError(f"the saved {key} does not fit this agent's task and settings")
