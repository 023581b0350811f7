"""From a task file's rules to the outcomes of every state and action."""

import ast
import math
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from distmaze.errors import DistmazeError, at, suggest
from distmaze.jit import kernel
from distmaze.world.language.apparatus import TRIAL_COLUMNS, Apparatus, Moment
from distmaze.world.language.expressions import Evaluation, draws_in, parse
from distmaze.world.language.schema import Outcome, Values, Vocabulary
from distmaze.world.model import Model, Outcomes, build_model, runs

_MOST_WAYS = 4096  # in which the draws of one outcome can come out
_LARGEST_REWARD = 1e9
Columns = dict[str, np.ndarray]  # with an entry an outcome


class Compiled(NamedTuple):
    model: Model  # of the reachable states, each shown as itself
    state_parts: np.ndarray  # [states, variables]
    idle_rules: tuple[int, ...]
    unreached_reward: bool
    columns: Columns  # arrival, into, and "note NAME" as codes


class _Branch(NamedTuple):
    """One outcome of a rule, for all the rows that the rule takes."""

    rows: np.ndarray
    outcome: Outcome
    place: str
    named: dict[int, list[int]]  # variables that are drawn from a list of names
    worked_out: dict[str, ast.expr]  # the others, and the outcome's own keys

    @property
    def draws(self) -> dict[ast.AST, int]:
        return {node: ways for tree in self.worked_out.values() for node, ways in draws_in(tree).items()}

    @property
    def size(self) -> int:
        return len(self.rows) * math.prod(map(len, self.named.values())) * math.prod(self.draws.values())


class RuleCompiler:
    def __init__(self, apparatus: Apparatus) -> None:
        self.apparatus, self.actions = apparatus, len(apparatus.actions)
        self._faults: list[tuple[np.ndarray, str]] = []  # they count only in states that an episode reaches
        self._exact_rules = not apparatus.params  # whether a rule that cannot match is surely a slip

    def compile(self) -> Compiled:
        apparatus, file = self.apparatus, self.apparatus.file
        by_place = np.zeros((len(apparatus.moves), apparatus.states // len(apparatus.moves), self.actions), np.int32)
        by_place -= ~apparatus.exits[:, None]
        taken_by, rules = by_place.ravel(), []
        for number, rule in enumerate(file.rule, 1):
            rows = self._free_rows(rule.when, taken_by, f"rule {number}")
            taken_by[rows] = number
            places = [f"rule {number}.then" + f" {n}" * (len(rule.then) > 1) for n in range(1, len(rule.then) + 1)]
            rules.append([self._branch(rows, *pair) for pair in zip(rule.then, places, strict=True)])
            apparatus.check_size(sum(branch.size for branches in rules for branch in branches))
        for key in file.start.terms:
            self._vocabulary(key, "start", ())
        opening = Outcome.model_validate({"texture": file.textures} | file.start.terms)
        rules.append([self._branch(np.flatnonzero(taken_by == 0), Outcome(), "")])  # type: ignore[call-arg]
        rules.append([self._branch(np.array([apparatus.start_row]), opening, "start")])
        apparatus.check_size(sum(branch.size for branches in rules for branch in branches))

        parts = [part for number, branches in enumerate(rules, 1) for part in self._of_rule(branches, f"rule {number}")]
        columns = {
            key: np.concatenate(
                [part.get(key, np.full(len(part["row"]) * (key not in part), np.nan)) for part in parts]
            )
            for key in {key: None for part in parts for key in part}
        }
        del parts
        offered = np.array([True, *(rule.offered for rule in file.rule), False])[taken_by].reshape(-1, self.actions)
        pays = columns["reward"].max() > 0
        model, reached = self._reachable_model(columns, offered)
        used = np.bincount(taken_by.reshape(-1, self.actions)[reached].ravel() + 1, minlength=len(file.rule) + 2)
        idle = tuple((np.flatnonzero(used[2:] == 0) + 1).tolist())
        state_parts = np.stack(np.unravel_index(reached, apparatus.shape), axis=1)
        return Compiled(model, state_parts, idle, bool(pays and model.reward.max() <= 0), columns)

    def _vocabulary(self, key: str, place: str, further: tuple[str, ...]) -> Vocabulary:
        apparatus = self.apparatus
        if key not in apparatus.number_of and key not in further:
            raise DistmazeError(f"{place}: unknown key '{key[:60]}'; {suggest(key, [*apparatus.number_of, *further])}")
        if key in apparatus.number_of:
            return apparatus.variables[apparatus.number_of[key]].values
        return apparatus.actions if key == "action" else apparatus.maze.chambers

    def _as_tree(self, terms: list[str], known: Vocabulary, form: str, place: str) -> ast.expr:
        """Some terms as one expression, in which names stand in quotes."""
        for term in terms:
            parse(term) if self.apparatus.is_expression(term, known) else known.numbers([term], place)
        return parse(form.format(", ".join(t if self.apparatus.is_expression(t, known) else repr(t) for t in terms)))

    def _free_rows(self, when: Values, taken_by: np.ndarray, place: str) -> np.ndarray:
        """The rows that a rule matches and no earlier one took, at a cost that follows their number."""
        apparatus, named, tests = self.apparatus, dict[str, np.ndarray](), list[Any]()
        for key, terms in when.terms.items():
            here, known = f"{place}.when.{key}", self._vocabulary(key, f"{place}.when", ("action", "into", "if"))
            if not terms or (key in apparatus.number_of and apparatus.variables[apparatus.number_of[key]].is_set):
                raise DistmazeError(f'{here}: give a name, or leave it out; test a set with if = "... in {key}"')
            if key != "if" and not any(apparatus.is_expression(term, known) for term in terms):
                named[key] = np.array(known.numbers(terms, here))
                continue
            with at(here):
                tests += map(parse, terms) if key == "if" else [self._as_tree(terms, known, f"{key} in [{{}}]", key)]
        into = named.pop("into", None)
        if into is not None and "chamber" not in named:
            named["chamber"] = np.union1d(into, apparatus.maze.links[into])
        chambers, *others = (named.get(one.name, np.arange(one.size)) for one in apparatus.variables)
        chamber, action = (one.ravel() for one in np.meshgrid(chambers, named.get("action", np.arange(self.actions))))
        if into is not None and not apparatus.file.door:
            leads_there = np.isin(apparatus.moves[chamber, action], into)
            chamber, action, into = chamber[leads_there], action[leads_there], None
        chamber, action = (one[apparatus.exits[chamber, action]] for one in (chamber, action))
        if not len(chamber):
            raise DistmazeError(f"{place}: can never match, as no such move leads `into` there; check the map")
        states = np.ravel_multi_index(np.ix_(chamber, *others), apparatus.shape).reshape(len(chamber), -1)
        rows = (states * self.actions + action[:, None]).ravel()
        free = rows[taken_by[rows] == 0]
        if not len(free) and self._exact_rules:
            raise DistmazeError(
                f"{place}: can never match, as earlier rules (such as rule {taken_by[rows[0]]}) take all its "
                "cases; move it above them or remove it"
            )
        free = free if into is None else free[np.isin(Moment(apparatus, free).into, into)]
        for test in tests:
            with at(f"{place}.when"):
                free = free[np.broadcast_to(Moment(apparatus, free).evaluation().truth(test), free.shape)]
        return free

    def _branch(self, rows: np.ndarray, outcome: Outcome, place: str) -> _Branch:
        apparatus, named, trees = self.apparatus, {}, {}
        for key, terms in outcome.terms.items():
            known = self._vocabulary(key, place, ("chance", "reward", "end", "end_trial", "note"))
            variable = apparatus.variables[apparatus.number_of[key]]
            plain = not any(apparatus.is_expression(term, known) for term in terms)
            if plain and terms and not variable.is_set:
                named[apparatus.number_of[key]] = known.numbers(terms, f"{place}.{key}")
                continue
            with at(f"{place}.{key}"):
                form = "{}" if len(terms) == 1 else "[{}]" if variable.is_set else "pick({})"
                trees[key] = self._as_tree(terms, known, form, key)
        for key in ("chance", "reward", "end", "end_trial"):
            with at(f"{place}.{key}"):
                trees[key] = parse(getattr(outcome, key))
        for key, term in outcome.note.items():
            if key in TRIAL_COLUMNS or key in apparatus.number_of:
                raise DistmazeError(f"{place}.note: the table of trials has a column '{key}' already; rename it")
            with at(f"{place}.note.{key}"):
                trees[f"note {key}"] = parse(term if apparatus.is_expression(term, Vocabulary("", [])) else repr(term))
        branch = _Branch(rows, outcome, place, named, trees)
        if math.prod(branch.draws.values()) > _MOST_WAYS:
            raise DistmazeError(f"{place}: its draws come out in more than {_MOST_WAYS:,} ways; use fewer")
        return branch

    def _require(self, holds: Any, rows: np.ndarray, message: str) -> None:
        if not np.all(holds):
            if not np.ndim(holds):
                raise DistmazeError(message)
            self._faults.append((rows[~holds], message))

    def _of_rule(self, branches: list[_Branch], place: str) -> Iterator[Columns]:
        total: Any = 0.0
        for branch in branches:
            moment, draws = Moment(self.apparatus, branch.rows), branch.draws
            for way in product(*map(range, draws.values())):
                chance, slope = self._chance(branch, moment, dict(zip(draws, way, strict=True)))
                total = total + np.concatenate([chance[..., None], slope], axis=-1)
                yield self._outcomes(branch, moment, dict(zip(draws, way, strict=True)), chance, slope)
        if branches:
            misfit = np.abs(total - np.eye(total.shape[-1])[0]).max(axis=-1, initial=0)
            worst = total[..., 0].ravel()[misfit.argmax()] if misfit.size else 1
            message = f"{place}: the chances in `then` sum to {worst:.7g}; give each a `chance`, summing to 1"
            self._require(misfit <= 2e-6, branches[0].rows, message)

    def _chance(self, branch: _Branch, moment: Moment, drawn: dict[ast.AST, int]) -> tuple[np.ndarray, np.ndarray]:
        """That of one way in which a branch comes out; and its slope in each drifting number."""
        drift = self.apparatus.drift
        middle, half = np.array([one[1:] for one in drift.values()]).reshape(-1, 2).T

        def chance_at(levels: np.ndarray) -> np.ndarray:
            evaluation = moment.evaluation(drawn, dict(zip(drift, levels, strict=True)), coin=True)
            with at(branch.place):
                for node in drawn:
                    evaluation(node)
                evaluation.in_flip = 1
                given = evaluation.number(branch.worked_out["chance"])
            sound = evaluation.sound & (given >= -1e-9) & (given <= 1 + 1e-9)
            self._require(
                sound, branch.rows, f"{branch.place}: a chance is not between 0 and 1; mend it, or its parameter"
            )
            return np.nan_to_num(np.asarray(given * evaluation.chance))

        chance = chance_at(middle)
        slope = np.zeros((*chance.shape, len(drift)))
        for number, step in enumerate(np.diag(half)):
            slope[..., number] = (chance_at(middle + step) - chance) / half[number]
        if drift:
            message = f"{branch.place}: a chance must be a sum of multiples of drifting numbers; use one in a step"
            self._require(np.abs(chance_at(middle - half) - chance + slope @ half) < 1e-9, branch.rows, message)
        return chance, slope

    def _outcomes(
        self, branch: _Branch, moment: Moment, drawn: dict[ast.AST, int], chance: np.ndarray, slope: np.ndarray
    ) -> Columns:
        apparatus, rows = self.apparatus, branch.rows
        evaluation = moment.evaluation(drawn, {name: one[1] for name, one in apparatus.drift.items()}, coin=True)
        possible = np.broadcast_to(chance > 1e-15, rows.shape)
        parts = [moment.into * (branch.place != "start"), *moment.parts[1:]]
        found = {"row": rows.astype(np.int32), "into": moment.into.astype(np.int32), "chance": chance}
        for key, tree in branch.worked_out.items():
            here = f"{branch.place}.{key.replace(' ', '.')}"
            with at(here):
                if key in apparatus.number_of:
                    parts[apparatus.number_of[key]], fault = self._next(key, evaluation, tree, possible)
                    self._faults += [(rows[fault[0]], f"{here}: {fault[1]}")] if fault else []
                elif key != "chance":
                    how = (
                        evaluation.truth
                        if key.startswith("end")
                        else evaluation.value
                        if " " in key
                        else evaluation.number
                    )
                    found[key] = np.asarray(how(tree))
        limited = np.abs(found["reward"]) <= _LARGEST_REWARD
        self._require(limited, rows, f"{branch.place}.reward: should be a finite number, at most 1e9 in size")

        # Axis 0 runs over the rows, and each variable that is drawn from a list has an axis of its own.
        axes = np.ix_(np.flatnonzero(possible), *(np.array(branch.named[one]) for one in sorted(branch.named)))
        lists = dict(zip(sorted(branch.named), axes[1:], strict=True))
        chosen = [
            lists[n] if n in lists else np.broadcast_to(part, rows.shape)[axes[0]] for n, part in enumerate(parts)
        ]
        fan_out = math.prod(map(len, branch.named.values()))
        following = np.broadcast_to(np.ravel_multi_index(chosen, apparatus.shape), tuple(one.size for one in axes))
        columns = {key: np.repeat(np.broadcast_to(one, rows.shape)[possible], fan_out) for key, one in found.items()}
        slope = np.repeat(np.broadcast_to(slope, (len(rows), slope.shape[-1]))[possible], fan_out, axis=0)
        shares = {"chance": columns["chance"] / fan_out, "slope": slope / fan_out}
        return columns | shares | {"state": following.ravel().astype(np.int32)}

    def _next(self, key: str, evaluation: Evaluation, tree: ast.expr, possible: np.ndarray) -> tuple[Any, Any]:
        """A variable's next value; and any rows in which it has no such value, with what to say."""
        number = self.apparatus.number_of[key]
        codes, names = self.apparatus.codes[number], self.apparatus.variables[number].values.names
        if self.apparatus.variables[number].is_set:
            if self.apparatus.check_comparison:  # a name that it cannot hold would be dropped
                self.apparatus.check_comparison(self.apparatus.tree(key), tree)
            return sum(np.asarray(evaluation.set(tree)(code), int) << bit for bit, code in enumerate(codes)), None
        wanted, order = np.broadcast_to(evaluation.value(tree), possible.shape), codes.argsort()
        value = order[codes[order].searchsorted(wanted).clip(0, len(codes) - 1)]
        if not (wrong := possible & (codes[value] != wanted)).any():
            return value, None
        return value, (wrong, f"gives a value that {key} cannot have; keep it among {names[0]} to {names[-1]}")

    def _reachable_model(self, columns: Columns, offered: np.ndarray) -> tuple[Model, np.ndarray]:
        """Leaves in `columns` those that the model does not hold."""
        apparatus, actions = self.apparatus, self.actions
        order = np.argsort(columns["row"], kind="stable")
        counts = np.bincount(columns["row"], minlength=apparatus.start_row + 1)
        first, seen = np.concatenate([[0], counts.cumsum()]), np.zeros(apparatus.states + 1, bool)
        by_state = np.append(first[:-1:actions], first[-1])
        _mark_reachable(by_state, columns["state"][order], columns["end"][order], seen, np.empty(len(seen), np.int32))
        for rows, message in self._faults:
            for row in rows[seen[rows // actions]][:1]:
                raise DistmazeError(f"{message} (met in {self._in_words(row // actions)})")
        reached = np.flatnonzero(seen[:-1])
        for state in reached[~offered[reached].any(axis=1)][:1]:
            raise DistmazeError(
                f"no action is on offer in {self._in_words(state)}; offer one, or end the episode there"
            )

        offered = offered[reached]
        action = np.where(offered, np.arange(actions), offered.argmax(axis=1, keepdims=True))
        source = np.append(reached[:, None] * actions + action, apparatus.start_row)
        apparatus.check_size(int(counts[source].sum()))
        outcome, row = runs(first[source], counts[source])
        for key in columns:
            columns[key] = columns[key][order[outcome]]
        state, ends, number = columns.pop("state"), columns.pop("end"), seen.cumsum(dtype=np.int32) - 1
        columns["arrival"] = state // math.prod(apparatus.shape[1:])
        # An ending may lead where no agent ever acts; its last observation is then the one before.
        state = np.where(seen[state], state, columns.pop("row") // actions)
        kept = Outcomes(row, number[state], columns.pop("chance"), columns.pop("reward"), ends)
        drift = np.array(list(apparatus.drift.values())).reshape(-1, 3)
        further: dict[str, Any] = {"offered": offered, "ends_trial": ends | columns.pop("end_trial")}
        further["slope"] = columns.pop("slope")
        return build_model(kept, len(reached), actions, apparatus.steps)._replace(drift=drift, **further), reached

    def _in_words(self, state: int) -> str:
        if state == self.apparatus.states:
            return "the start"
        pairs = zip(self.apparatus.variables, np.unravel_index([state], self.apparatus.shape), strict=True)
        return ", ".join(
            f"{one.name} {one.labels(part)[0]}" for one, part in pairs if one.size > 1 or one.name == "chamber"
        )


@kernel
def _mark_reachable(
    first: np.ndarray, following: np.ndarray, ends: np.ndarray, seen: np.ndarray, stack: np.ndarray
) -> None:
    """Search from the start, which is the node after the last state."""
    stack[0], seen[-1] = len(seen) - 1, True
    depth = 1
    while depth:
        depth -= 1
        here = stack[depth]
        for outcome in range(first[here], first[here + 1]):
            there = following[outcome]
            if not (ends[outcome] or seen[there]):
                stack[depth], seen[there] = there, True
                depth += 1
