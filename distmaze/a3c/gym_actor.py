"""Acting in a Gymnasium vector environment.

Gymnasium answers the step after an episode's end with a reset, and ignores its action. That step is
a pause: it lends the last observation's value to a time limit, and is no step of the agent's.
"""

from collections.abc import Mapping

import numpy as np

from distmaze.a3c.actor import Actor
from distmaze.a3c.layers import Stack, block
from distmaze.a3c.memory import Memory, carry
from distmaze.a3c.network import Architecture, Outputs, forward_slot, level_of
from distmaze.a3c.noise import Noise, add_noise
from distmaze.a3c.rollout import ACTS, ENDS, PAUSES, Rollout
from distmaze.jit import bind, kernel
from distmaze.world.gym.copies import Copies
from distmaze.world.gym.tasks import GymTask
from distmaze.world.sampling import new_stream, pick, random_bits


@kernel
def _choose(
    noise: Noise | None,
    stream: np.ndarray,
    dense: Stack,
    memory: Memory | None,
    outputs: Outputs,
    rollout: Rollout,
    reward_scale: float,
    weights: np.ndarray,
    slot: int,
) -> None:
    """Run the network on one slot's inputs, and draw each copy's action."""
    slots, copies = rollout.kind.shape
    start, stop = slot * copies, (slot + 1) * copies
    if noise is not None:
        inputs = block(dense.activity, dense.plan, 0, start, stop)
        add_noise(inputs.reshape(inputs.size), noise, stream)
    if memory is not None:  # noqa: SIM102 - numba drops a branch only on a lone test for None
        if slot > 0:
            carry(memory, rollout, slot - 1, slot, reward_scale)
    forward_slot(dense, memory, outputs, weights, rollout.input_row, slot, start, stop)
    if slot < slots:
        for copy in range(copies):
            rollout.action[slot, copy] = pick(outputs.cumulative, start + copy, random_bits(stream))


class GymActor(Actor):
    """Acts in copies of a Gymnasium environment, which Python steps one slot at a time."""

    def __init__(
        self,
        task: GymTask,
        scaling: Mapping[str, np.ndarray],
        noise: Noise | None,
        architecture: Architecture,
        slots: int,
        copies: int,
        reward_scale: float,
        random: np.random.Generator,
    ) -> None:
        super().__init__(architecture, slots, copies, None)
        self._copies = Copies(task.name, task.spec, copies, seed=int(random.integers(2**62)))
        self._scaling = scaling
        self._over = np.zeros(copies, bool)  # whether the next step only resets
        self._earned = np.zeros(copies)  # so far in the episode
        self._in_episode = np.zeros(copies, bool)  # at the end of the last rollout
        self.state["stream"] = new_stream(random)
        dense = self.network.dense
        self._inputs = level_of(dense.activity, dense.plan, 0, self.input_rows).reshape(slots + 1, copies, -1)
        self._choose = bind(_choose, noise, self.state["stream"], *self.network, self.rollout, reward_scale)

    def act(self, weights: np.ndarray) -> int:
        """Fill the rollout; returns the number of the dense layers' rows in use, which here is all of them."""
        rollout = self.rollout
        rollout.totals[()] = 0
        if self.network.memory:
            self._recall(self._in_episode)
        for slot, inputs in enumerate(self._inputs):
            self._encode(inputs)
            self._choose(weights, slot)
            if slot < len(rollout.kind):
                self._step(slot)
        self._in_episode = rollout.kind[-1] == ACTS
        return self.input_rows

    def _encode(self, inputs: np.ndarray) -> None:
        self._copies.show(inputs)
        if self._scaling:
            inputs -= self._scaling["centre"]
            inputs /= self._scaling["spread"]

    def _step(self, slot: int) -> None:
        rollout = self.rollout
        reward, ended, over = self._copies.step(rollout.action[slot])
        rollout.reward[slot] = reward
        kind = np.where(ended, ENDS, ACTS)
        kind[self._over] = PAUSES
        rollout.kind[slot] = kind
        self._earned += reward
        self._over = over
        if self._over.any():
            rollout.totals["episodes"] += self._over.sum()
            rollout.totals["episode_reward"] += self._earned[self._over].sum()
            self._earned[self._over] = 0
