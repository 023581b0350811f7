"""Algorithm 3 of Mnih et al. 2016 (arXiv:1602.01783v1), top to bottom: a worker's cycle, then the server's update.

The loss of a step with return R and advantage A = R - V(s), with R held fixed, is

    -A log pi(a | s)  +  value_weight * (R - V(s))^2  -  entropy * H(pi(. | s))

and the gradient is that of its mean over the rollout's steps. Steps that share a row of outputs share a
backward pass, so their errors are summed first. While a worker explores, the first term's advantage is that of a
shaped reward (exploration.py). A runner only carries pushes from `Worker` to `Server`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from distmaze.a3c import coverage, exploration
from distmaze.a3c.exploration import UNSHAPED, Novelty, Shaping
from distmaze.a3c.layers import Stack
from distmaze.a3c.ledger import DIVERGED_AFTER, ServerState, add_totals
from distmaze.a3c.memory import Memory
from distmaze.a3c.network import Outputs, backpropagate
from distmaze.a3c.rollout import ACTS, PAUSES, Rollout
from distmaze.a3c.setup import Setup
from distmaze.a3c.vector_math import f32, log
from distmaze.jit import bind, inlined, kernel
from distmaze.settings import Settings
from distmaze.world.returns import lambda_return
from distmaze.world.sampling import generator

_LARGEST_NORM = 1e18  # its square is still a float32

# push(gradient, totals, visits, version, weights) hands over the first three, and writes the server's weights and
# their version into the last two. A version is the ledger's pushes, steps and `explored`. It returns the run's steps.
Push = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray], float]


class Worker:
    """One of the paper's actor-learners. It steps several copies of the task with its own copy of the weights."""

    def __init__(self, setup: Setup, number: int) -> None:
        learning = setup.settings.learning
        random = generator(setup.settings.run.seed, "worker", number)
        self.actor = actor = setup.actor(learning.t_max, learning.environments, random)
        self.weights, self.gradient = np.zeros((2, setup.architecture.size), np.float32)
        self.version = np.zeros(3)
        self.totals = actor.rollout.totals
        self._silent_weights = setup.cut_weights()
        novelty = exploration.new_novelty(setup, actor)
        self._visits = novelty.visits
        # All that a resume needs. A checkpoint stores them under these names.
        self.state: dict[str, Any] = actor.state | {
            "weights": self.weights,
            "version": self.version,
            "visits": novelty.recent_visits,
            "all_visits": novelty.all_visits,
            "pairs_visited": novelty.pairs_visited,
            "corrections": novelty.corrections,
        }
        loss = Loss(*(float(getattr(learning, name)) for name in Loss._fields))
        sums = Sums(
            advantage=np.zeros(actor.network.outputs.linear.shape),
            critic_advantage=np.zeros(actor.network.outputs.linear.shape),
            next_return=np.zeros(learning.environments),
            next_value=np.zeros(learning.environments),
        )
        self._accumulate = bind(_accumulate, *actor.network, actor.rollout, novelty, loss, sums, self.gradient)

    def cycle(self, push: Push) -> float:
        """One pass of the paper's outer loop; returns the run's steps, or infinity if it must end."""
        rows = self.actor.act(self.weights)  # t_max steps of the policy
        return self.learn(rows, push)

    def learn(self, rows: int, push: Push) -> float:
        """The rest of a cycle, once the actor has filled its rollout and said how many rows that took."""
        self._accumulate(self.weights, self.version, rows)
        if len(self._silent_weights):
            self.gradient[self._silent_weights] = 0
        return push(self.gradient, self.totals, self._visits[:rows], self.version, self.weights)


class Loss(NamedTuple):
    """The `learning` settings that define the loss, as a kernel takes them."""

    discount: float
    gae_lambda: float
    entropy: float
    value_weight: float
    reward_scale: float
    balance: float


class Sums(NamedTuple):
    """Room for the sums of a rollout."""

    advantage: np.ndarray  # [rows, actions + 1] summed by the action taken; then the number of steps
    critic_advantage: np.ndarray  # the same for the task's own reward, while the policy learns a shaped one
    next_return: np.ndarray  # [copies]
    next_value: np.ndarray


@kernel
def _accumulate(
    dense: Stack,
    memory: Memory | None,
    outputs: Outputs,
    rollout: Rollout,
    novelty: Novelty,
    loss: Loss,
    sums: Sums,
    gradient: np.ndarray,
    weights: np.ndarray,
    version: np.ndarray,
    rows: int,
) -> None:
    """Write into `gradient` that of the loss over one rollout."""
    plan = novelty.plan
    _, run_steps, explored = version
    level = exploration.exploration_level(plan, run_steps, explored)
    if run_steps < plan.steps:  # even at a level of 0, as a new place may turn up
        exploration.count_visits(novelty, rollout, rows, run_steps)
    if level:
        exploration.find_bonuses(novelty, rows, level)
    shaping = exploration.shaping_at(plan, level)

    for_policy = for_critic = sums.advantage
    if level:
        _sum_advantages(rollout, outputs.linear, loss, sums, novelty, shaping, for_policy)
    if not (level and plan.shaped_critic):  # there the critic learns the shaped return too
        if level:
            exploration.learn_corrections(novelty, rows)
            for_critic = sums.critic_advantage
        _sum_advantages(rollout, outputs.linear, loss, sums, novelty, UNSHAPED, for_critic)

    # The value loss is turned down with the rewards, or it would take over the hidden layers.
    value_weight = loss.value_weight * shaping.critic_weight
    entropy_weight = loss.entropy + level * plan.entropy
    output_rows = rows if memory is None else rollout.kind.size
    totals = rollout.totals[()]
    _output_error(outputs, output_rows, for_policy, for_critic, entropy_weight, value_weight, loss.balance, totals)
    backpropagate(dense, memory, weights, rollout, rows, gradient)


@inlined  # so that the call with UNSHAPED is compiled with no test of the level
def _sum_advantages(
    rollout: Rollout,
    linear: np.ndarray,
    loss: Loss,
    sums: Sums,
    novelty: Novelty,
    shaping: Shaping,
    advantages: np.ndarray,
) -> None:
    """Walk back through the rollout with R <- r + discount * R, and add to `advantages`."""
    slots, copies = rollout.kind.shape
    last = np.uint64(linear.shape[1] - 1)
    next_return, next_value = sums.next_return, sums.next_value
    for copy in range(copies):
        value = float(np.float64(linear[rollout.output_row[slots, copy], last]))
        if shaping.level:
            value = exploration.shaped_value(novelty, shaping, rollout.input_row[slots, copy], value)
        next_return[copy] = next_value[copy] = value
    steps = 0
    rewarded = 0
    squares = 0.0
    for slot in range(slots - 1, -1, -1):
        inputs, rows, actions = rollout.input_row[slot], rollout.output_row[slot], rollout.action[slot]
        rewards, kinds = rollout.reward[slot], rollout.kind[slot]
        for copy in range(copies):
            row = rows[copy]
            value = float(np.float64(linear[row, last]))
            if shaping.level:
                value = exploration.shaped_value(novelty, shaping, inputs[copy], value)
            target = value
            if kinds[copy] != PAUSES:
                # Rounded, so that the units of reward leave no trace.
                reward = float(np.float64(f32(loss.reward_scale * rewards[copy])))
                rewarded += 1 if reward > 0 else 0
                if shaping.level:
                    reward = exploration.shaped_reward(novelty, shaping, inputs[copy], actions[copy], reward)
                discount = loss.discount if kinds[copy] == ACTS else 0.0
                target = lambda_return(reward, discount, loss.gae_lambda, next_value[copy], next_return[copy])
                advantage = target - value
                advantages[row, actions[copy]] += advantage
                advantages[row, last] += 1
                if shaping.level:
                    novelty.errors[inputs[copy]] += advantage
                squares += advantage * advantage
                steps += 1
            next_return[copy] = target
            next_value[copy] = value
    totals = rollout.totals[()]
    totals["steps"] = steps
    totals["rewarded_steps"] = rewarded
    totals["value_loss"] = squares


@inlined
def _output_error(
    outputs: Outputs,
    rows: int,
    for_policy: np.ndarray,
    for_critic: np.ndarray,
    entropy_weight: float,
    value_weight: float,
    balance: float,
    totals: Any,
) -> None:
    """d loss / d outputs, from two sums of advantages that may be one. Leaves them zero for the next rollout."""
    policy, error, logs = outputs.policy, outputs.error, outputs.cumulative
    actions = policy.shape[1]
    flat_policy, flat_logs = policy.reshape(policy.size), logs.reshape(logs.size)
    for entry in range(rows * actions):  # acting is over, so the logarithms take the place of `cumulative`
        flat_logs[entry] = log(flat_policy[entry])
    all_steps = max(totals["steps"], 1.0)
    policy_loss = total_entropy = 0.0
    for row in range(rows):
        steps = for_policy[row, actions]
        advantage = 0.0
        value_error = 0.0
        entropy = f32(0)
        for action in range(actions):
            advantage += for_policy[row, action]
            value_error += for_critic[row, action]
            policy_loss -= for_policy[row, action] * logs[row, action]
            entropy -= policy[row, action] * logs[row, action]
        total_entropy += steps * entropy
        per_step = 1 / all_steps
        if balance:  # rare observations count for more
            per_step *= (all_steps / rows / max(steps, 1.0)) ** balance
        for action in range(actions):
            from_entropy = entropy_weight * steps * (logs[row, action] + entropy)
            error[row, action] = per_step * (policy[row, action] * (advantage + from_entropy) - for_policy[row, action])
            for_policy[row, action] = for_critic[row, action] = 0
        error[row, actions] = per_step * -2 * value_weight * value_error
        for_policy[row, actions] = for_critic[row, actions] = 0
    totals["policy_loss"] = policy_loss
    totals["entropy"] = total_entropy


class Optimiser(NamedTuple):
    """The `optimiser` settings, as a kernel takes them."""

    rate: float
    decay: float
    epsilon: float
    clip: float
    average: bool
    step_limit: float


class Server:
    """Holds the shared weights, RMSProp's statistics, and the count of what the workers have tried."""

    def __init__(self, settings: Settings, state: ServerState) -> None:
        self.state = state.copy()
        optimiser = Optimiser(**settings.optimiser.model_dump())
        self.push: Push = bind(_push, self.state, optimiser, float(settings.exploration.tries))


@kernel
def _push(
    state: ServerState,
    optimiser: Optimiser,
    enough_tries: float,
    gradient: np.ndarray,
    totals: np.ndarray,
    visits: np.ndarray,
    version: np.ndarray,
    weights: np.ndarray,
) -> float:
    """The server's side of a `Push`. A gradient that is not finite is refused."""
    ledger = state.ledger[()]
    squares = f32(0)
    for weight in range(len(gradient)):
        squares += gradient[weight] * gradient[weight]
    norm = np.sqrt(squares)
    if norm < _LARGEST_NORM:
        staleness = max(ledger["pushes"] - version[0], 0.0)
        add_totals(ledger, totals[()], norm, staleness)
        if enough_tries:
            coverage.add_tries(state.tries, visits)
            coverage.survey(state.tries, enough_tries, ledger)
        shrink = f32(optimiser.clip / norm if 0 < optimiser.clip < norm else 1)
        for weight in range(len(gradient)):
            state.pending[weight] += shrink * gradient[weight]
        # Averaging this many pushes keeps every gradient about one update old, at any worker count.
        if not optimiser.average or ledger["waiting"] + 0.5 >= ledger["typical_staleness"]:
            _rmsprop(state, optimiser, f32(1 / ledger["waiting"]))
            ledger["updates"] += 1
            ledger["waiting"] = 0
    else:
        ledger["refused"] += 1
        ledger["refused_lately"] += 1
    version[0] = ledger["pushes"]
    version[1] = ledger["steps"]
    version[2] = ledger["explored"]
    for weight in range(len(weights)):
        weights[weight] = state.weights[weight]
    return np.inf if ledger["refused_lately"] >= DIVERGED_AFTER else float(ledger["steps"])


@inlined
def _rmsprop(state: ServerState, optimiser: Optimiser, share: np.float32) -> None:
    """g <- decay * g + (1 - decay) * d^2, then weights <- weights - rate * d / sqrt(g + epsilon)."""
    weights, mean_square, pending = state.weights, state.mean_square, state.pending
    rate, epsilon = f32(optimiser.rate), f32(optimiser.epsilon)
    fresh = f32(1 - optimiser.decay)
    limit = f32(optimiser.step_limit or np.inf)
    for weight in range(len(weights)):
        step = share * pending[weight]
        # The floor keeps an idle weight's statistic from decaying into slow subnormal numbers.
        mean_square[weight] += fresh * (step * step + f32(1e-30) - mean_square[weight])
        step /= np.sqrt(mean_square[weight] + epsilon)
        # After a quiet spell one rare gradient would move every weight by many times the rate.
        step = limit if step > limit else step
        step = -limit if step < -limit else step
        weights[weight] -= rate * step
        pending[weight] = 0
