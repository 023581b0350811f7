"""The baseline that every fit includes: a fixed preference for each action, with no learning."""

from typing import Self

from distmaze.agents.methods import Method
from distmaze.fitting.choice_models.learning_rule import RuleModel
from distmaze.fitting.config import ModelEntry
from distmaze.fitting.extended_model import FitContext


class BiasModel(RuleModel):
    """P(action) is proportional to exp(bias[action]). It is the rule `choice_kernel` with no weight on its kernel."""

    name = "bias"
    role = "baseline"

    @classmethod
    def from_entry(cls, entry: ModelEntry, method: Method, context: FitContext) -> Self:
        """The entry may give `ranges`, and may change what is set and free."""
        as_rule = {
            "name": entry.label,
            "method": "choice_kernel",
            "set": {"perseveration": 0} | entry.set,
            "free": ["bias"] if entry.free is None else entry.free,
        }
        return super().from_entry(entry.model_copy(update=as_rule), method, context)
