"""Acting in many copies of a finite task, in one compiled loop.

Weights are fixed during a rollout, so the dense layers run once for each distinct observation that
it meets. With noise no two inputs are alike, and each slot of each copy has a row of its own.
"""

from typing import NamedTuple

import numpy as np

from distmaze.a3c.actor import Actor
from distmaze.a3c.layers import Stack, block
from distmaze.a3c.memory import Memory, carry
from distmaze.a3c.network import Architecture, Outputs, forward_slot
from distmaze.a3c.noise import Noise, add_noise
from distmaze.a3c.rollout import ACTS, ENDS, PAUSES, Rollout
from distmaze.jit import bind, inlined, kernel
from distmaze.world.codes import Codes
from distmaze.world.model import Model, drifting_transition, first_state, transition
from distmaze.world.sampling import advance, new_stream, pick, random_bits

_UNSEEN = np.uint32(0xFFFFFFFF)
_FEW_OBSERVATIONS = 32  # so few that one product for all is quicker than one for each that turns up


class Copies(NamedTuple):
    """The state of each copy of the task, and the rows that their observations have in this rollout."""

    state: np.ndarray  # [copies]
    clock: np.ndarray  # steps into the episode
    earned: np.ndarray  # reward so far in the episode
    stream: np.ndarray
    levels: np.ndarray  # [copies, drifting numbers]
    row_of: np.ndarray  # [observations] the dense layers' row in this rollout, if it has one
    shown: np.ndarray  # [rows] each row's observation


@inlined
def _restart(model: Model, copies: Copies, copy: int, bits: np.uint64, totals: np.ndarray) -> None:
    """Count a copy's finished episode, and start its next."""
    totals[()]["episodes"] += 1
    totals[()]["episode_reward"] += copies.earned[copy]
    copies.state[copy] = first_state(model, bits)
    copies.clock[copy] = 0
    copies.earned[copy] = 0.0


@inlined
def _observe(model: Model, copies: Copies, noise: Noise | None, input_row: np.ndarray, rows: int) -> int:
    """Give each copy's observation a row; returns the number of rows now in use."""
    for copy in range(len(input_row)):
        observation = model.observation[copies.state[copy]]
        row = copies.row_of[observation]
        if row == _UNSEEN:
            row = np.uint32(rows)
            copies.shown[rows] = observation
            rows += 1
            if noise is None:
                copies.row_of[observation] = row
        input_row[copy] = row
    return rows


@inlined
def encode(codes: Codes, shown: np.ndarray, inputs: np.ndarray) -> None:
    """Write the input rates of the observations `shown` into the rows of `inputs`."""
    cells = np.uint64(codes.place.shape[1])
    for row in range(len(inputs)):
        place, context = codes.place_row[shown[row]], codes.context_row[shown[row]]
        for cell in range(cells):
            inputs[row, cell] = codes.place[place, cell]
        for unit in range(np.uint64(codes.context.shape[1])):
            inputs[row, cells + unit] = codes.context[context, unit]


@inlined
def _step(model: Model, copies: Copies, cumulative: np.ndarray, rollout: Rollout, slot: int, log: np.ndarray) -> None:
    """Draw each copy's action and its outcome, and record them in one slot of the rollout."""
    counter = copies.stream[0]
    output_row, actions = rollout.output_row[slot], rollout.action[slot]
    rewards, kinds = rollout.reward[slot], rollout.kind[slot]
    for copy in range(len(kinds)):
        counter, bits = advance(counter)
        if copies.clock[copy] == model.steps:
            kinds[copy] = PAUSES
            rewards[copy] = 0
            _restart(model, copies, copy, bits, rollout.totals)
            continue
        action = pick(cumulative, output_row[copy], bits)
        if len(model.drift):
            starting = copies.clock[copy] == 0
            outcome = drifting_transition(model, copies.levels[copy], starting, copies.state[copy], action, bits)
        else:
            outcome = transition(model, copies.state[copy], action, bits)
        if copy < log.shape[2]:
            log[0, slot, copy] = copies.state[copy]
            log[1, slot, copy] = outcome
            log[2, slot, copy] = copies.clock[copy]
        actions[copy] = action
        rewards[copy] = model.reward[outcome]
        kinds[copy] = ACTS
        copies.state[copy] = model.state[outcome]
        copies.earned[copy] += model.reward[outcome]
        copies.clock[copy] += 1
        if model.ends[outcome]:
            kinds[copy] = ENDS
            counter, bits = advance(counter)
            _restart(model, copies, copy, bits, rollout.totals)
    copies.stream[0] = counter


@kernel
def _act(
    model: Model,
    codes: Codes,
    noise: Noise | None,
    copies: Copies,
    dense: Stack,
    memory: Memory | None,
    outputs: Outputs,
    rollout: Rollout,
    reward_scale: float,
    weights: np.ndarray,
    log: np.ndarray,
) -> int:
    """Fill a rollout; returns the number of the dense layers' rows in use."""
    slots = len(rollout.kind)
    rollout.totals[()]["episodes"] = rollout.totals[()]["episode_reward"] = 0
    start = rows = slots * 0  # not a literal 0, for which numba would compile each callee again
    if noise is None and len(copies.shown) == len(copies.row_of) <= _FEW_OBSERVATIONS:
        rows = len(copies.shown)
        for row in range(rows):
            copies.shown[row] = copies.row_of[row] = row
    for slot in range(slots + 1):
        rows = _observe(model, copies, noise, rollout.input_row[slot], rows)
        if rows > start:
            inputs = block(dense.activity, dense.plan, 0, start, rows)
            encode(codes, copies.shown[start:rows], inputs)
            if noise is not None:
                add_noise(inputs.reshape(inputs.size), noise, copies.stream)
        forward_slot(dense, memory, outputs, weights, rollout.input_row, slot, start, rows)
        start = rows
        if slot < slots:
            _step(model, copies, outputs.cumulative, rollout, slot, log)
            if memory is not None:
                carry(memory, rollout, slot, slot + 1, reward_scale)
    # The last slot has lent its value already, so a time limit there needs no pause.
    for copy in range(len(copies.clock)):
        if copies.clock[copy] == model.steps:
            _restart(model, copies, copy, random_bits(copies.stream), rollout.totals)
    for row in range(rows):
        copies.row_of[copies.shown[row]] = _UNSEEN
    return rows


class ModelActor(Actor):
    """Acts in copies of a finite task."""

    def __init__(
        self,
        model: Model,
        codes: Codes,
        noise: Noise | None,
        architecture: Architecture,
        slots: int,
        copies: int,
        reward_scale: float,
        random: np.random.Generator,
    ) -> None:
        distinct_inputs = None if noise else model.observations
        super().__init__(architecture, slots, copies, distinct_inputs, model.offered)
        opening = model.start_outcomes
        self.copies = Copies(
            state=random.choice(model.state[opening], copies, p=model.chance[opening]),
            clock=np.zeros(copies, np.uint32),
            earned=np.zeros(copies),
            stream=new_stream(random),
            levels=np.zeros((copies, len(model.drift))),
            row_of=np.full(model.observations, _UNSEEN),
            shown=self.shown,
        )
        self.state |= {key: getattr(self.copies, key) for key in ("state", "clock", "earned", "stream")}
        if len(model.drift):
            self.state["levels"] = self.copies.levels
        self.log(0)
        self._act = bind(_act, model, codes, noise, self.copies, *self.network, self.rollout, reward_scale)

    def act(self, weights: np.ndarray) -> int:
        """Fill the rollout; returns the number of the dense layers' rows in use."""
        if self.network.memory:
            self._recall(self.copies.clock > 0)
        return self._act(weights, self._log)

    def log(self, copies: int) -> np.ndarray:
        """[3, slots, copies], which each later rollout fills with the first copies' states, outcomes and clocks."""
        self._log = np.zeros((3, len(self.rollout.kind), copies), np.uint32)
        return self._log
