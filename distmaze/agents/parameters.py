"""How a rule declares its parameters."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, overload


@dataclass(frozen=True)
class Parameter:
    """A number that users set as `tabular.NAME`, and that a fit can estimate.

    Declare it in the rule's class, as in `rate = Parameter(0.3, 0, 1)`. The rule's methods read it as `self.rate`.

    Args:
        default: Its value when it is not set.
        low: The lowest value that is accepted.
        high: The highest value that is accepted.
        optional: It is off unless it is set. The default is the value that means "off", and may be out of range.
        whole: Only whole numbers are accepted, so a fit cannot estimate it.
        constant: The rule builds its tables from it, so it cannot change from one trial to the next.
        fit_range: The range that a fit searches, if that is narrower than `low` to `high`.
        fit_start: Where a fit first looks, if not at the default.
        per_reward: It multiplies rewards, so a fit divides `fit_range` and `fit_start` by the size of a reward.
    """

    default: float
    low: float = -math.inf
    high: float = math.inf
    _: KW_ONLY
    optional: bool = False
    whole: bool = False
    constant: bool = False
    fit_range: tuple[float, float] | None = None
    fit_start: float | None = None
    per_reward: bool = False

    def with_default(self, default: float) -> Parameter:
        """The same parameter with another default, for a rule that declares an inherited parameter again."""
        return replace(self, default=default, optional=False)

    def held_constant(self) -> Parameter:
        """The same parameter, for a rule that builds its tables from it."""
        return replace(self, constant=True)

    def is_off(self, value: float) -> bool:
        """Whether it is an option, and this value turns it off."""
        return self.optional and value == self.default

    def accepts(self, value: float) -> bool:
        """Whether a value is within the range, or is the default."""
        return self.low <= value <= self.high or value == self.default

    if TYPE_CHECKING:  # a started rule holds the number under the same name

        @overload
        def __get__(self, rule: None, family: type) -> Parameter: ...
        @overload
        def __get__(self, rule: object, family: type) -> float: ...
        def __get__(self, rule: object, family: type) -> Any: ...
