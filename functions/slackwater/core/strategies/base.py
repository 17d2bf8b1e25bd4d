"""What every strategy is given, and what it answers."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from slackwater.core.readings import Known, Rate
from slackwater.core.settings import Count, Settings


@dataclass(frozen=True, slots=True)
class Situation:
    now: float
    interval: float
    current: int
    ready: int
    # How many were ready when the newest point was taken. A rule that is relative to the fleet's size starts from
    # this, so that one reading never buys capacity twice.
    measured: int
    min: int
    max: int
    notes: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Advice:
    count: int
    reason: str
    # JSON that is stored with the policy's state and comes back as the next situation's notes.
    notes: Mapping[str, Any] = field(default_factory=dict)


class Strategy(Settings):
    type: str

    # A strategy that paces itself resolves `auto` to no scale-in window and no cooldown.
    paces_itself: ClassVar[bool] = False

    @property
    def rate(self) -> Rate | None:
        """Which of CloudWatch's counts of a queue it uses. Each is charged for, so no other is read."""
        return None

    @abstractmethod
    def advise(self, reading: Known, situation: Situation) -> Advice: ...


class SteppedStrategy(Strategy):
    max_scale_up: Count | None = None
    max_scale_down: Count | None = None

    def within_step(self, advice: Advice, start: int) -> Advice:
        if self.max_scale_up is not None and advice.count > start + self.max_scale_up:
            return Advice(start + self.max_scale_up, f"{advice.reason}, but max_scale_up is {self.max_scale_up}")
        if self.max_scale_down is not None and advice.count < start - self.max_scale_down:
            return Advice(start - self.max_scale_down, f"{advice.reason}, but max_scale_down is {self.max_scale_down}")
        return advice


def beyond_what_was_done(advice: Advice, situation: Situation, *, rising: bool) -> Advice:
    """Hold when the fleet has already moved as far as a relative rule asks."""
    already_there = advice.count < situation.current if rising else advice.count > situation.current
    if already_there:
        return Advice(situation.current, f"{advice.reason}, and the count has since become {situation.current}")
    return advice
