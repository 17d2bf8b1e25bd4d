"""The part of a policy that the decision reads: everything but where readings and capacity live."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from slackwater.core.readings import QueueReading
from slackwater.core.remedies import Remedies
from slackwater.core.schedule import During, Period, Schedule
from slackwater.core.settings import (
    TICK_SECONDS,
    Count,
    Duration,
    Number,
    PositiveCount,
    PositiveDuration,
    Settings,
    Share,
    Text,
    parse_duration,
    round_up,
)
from slackwater.core.strategies import AnyStrategy

DEFAULT_MAX_AGE = 300
AUTO_WINDOW = 300
AUTO_COOLDOWN = 60
LONGEST_STARTUP = 600


def _whole_ticks(seconds: float) -> float:
    return math.ceil(seconds / TICK_SECONDS) * TICK_SECONDS


def _auto_or_duration(value: object, handler: ValidatorFunctionWrapHandler) -> object:
    """Reports one error for a bad value, where a plain union would give one for each member."""
    return handler(value if value == "auto" else parse_duration(value))


AutoDuration = Annotated[Literal["auto"] | Duration, WrapValidator(_auto_or_duration)]


class Fallback(Settings):
    fallback: Count
    failure_threshold: Count | None = Field(None, description="The check holds for this many failures in a row")
    only: Literal["scale-out", "scale-in"] | None = Field(None, description="It moves the count in no other direction")

    def count_from(self, current: int) -> int:
        if self.only is None:
            return self.fallback
        return max(current, self.fallback) if self.only == "scale-out" else min(current, self.fallback)


def _missing_data_rule(value: object, handler: ValidatorFunctionWrapHandler) -> object:
    try:
        return handler(value)
    except ValueError:
        if isinstance(value, dict) and value.keys() > {"fallback"}:
            Fallback.model_validate(value)
        raise ValueError("write hold, zero or {fallback: N}, or else ignore or hold-all") from None


MissingDataRule = Annotated[Literal["hold", "hold-all", "ignore", "zero"] | Fallback, WrapValidator(_missing_data_rule)]


class CheckRules(Settings):
    name: Annotated[str, Field(min_length=1, max_length=128)]
    strategy: AnyStrategy
    group: Text | None = None
    on_missing_data: MissingDataRule = "hold"
    max_age: PositiveDuration | None = None
    activation: Number | None = Field(None, description="A fleet at zero stays there until the value is above this")
    empty_value: Number | None = Field(None, description="The value when the source answers with no recent number")
    during: During | None = Field(None, description="Outside these times the check takes no part")

    @property
    def notes_key(self) -> str:
        """A strategy never gets the notes of another that had the same check before it."""
        return f"{self.name}/{self.strategy.type}"

    @property
    def queue_key(self) -> str:
        """What is remembered of a broker's queue is never applied to another that the check reads later."""
        return self.name

    @property
    def needs_reading(self) -> bool:
        return self.strategy.needs_reading

    @property
    def reads_queue(self) -> bool:
        return False

    @property
    def reads_broker(self) -> bool:
        """Whether it reads a queue of which CloudWatch keeps no series."""
        return False

    @property
    def may_be_late(self) -> bool:
        return not self.reads_queue

    @property
    def partitions(self) -> int | None:
        return None

    @property
    def running_lag(self) -> float:
        return 0

    @property
    def waiting_includes_running(self) -> bool:
        return False

    @property
    def remedies(self) -> Remedies:
        return Remedies()

    def as_read(self, reading: QueueReading) -> QueueReading:
        """Leaves out of a recorded or simulated reading what the source cannot show."""
        return reading

    def shares_a_queue_with(self, other: "CheckRules") -> bool:
        return False

    @property
    def reads_queue_depth(self) -> bool:
        """From the queue itself, or from a metric that is known to count its messages."""
        return False

    @property
    def may_be_negative(self) -> bool:
        return self.strategy.takes_negative_values and not self.reads_queue_depth

    @property
    def may_block_scale_in(self) -> bool:
        rule = self.on_missing_data
        if isinstance(rule, Fallback):
            return bool(rule.failure_threshold) or rule.only == "scale-out"
        # `ignore` blocks scale-in too when its source answers with no recent value.
        return rule != "zero"

    @property
    def counts_in_flight(self) -> bool:
        return True

    @property
    def longest_delay(self) -> float:
        """For how long a job that counts as waiting may be hidden from the workers."""
        return 0

    @property
    def age_limit(self) -> float:
        """How old the newest point may be."""
        return self.max_age or DEFAULT_MAX_AGE


class RateLimit(Settings):
    """The most that the count may move in any `period`, from what it was when the period began."""

    count: Count | None = None
    percent: Annotated[Number, Field(ge=0)] | None = None
    period: Duration

    @model_validator(mode="after")
    def _one_amount(self) -> Self:
        if (self.count is None) == (self.percent is None):
            raise ValueError("set exactly one of count and percent")
        return self

    def step_from(self, start: int) -> int:
        return self.count if self.count is not None else round_up(start * (self.percent or 0) / 100)


class Direction(Settings):
    paused: bool | None = Field(None, description="Only min, max and a pin move the count this way")
    rate_limits: tuple[RateLimit, ...] | None = None
    select_limit: Literal["fastest", "slowest"] | None = Field(None, description="The fastest by default")


class Idle(Settings):
    """Drop to `min` once no check has been above its activation value for a time."""

    after: Duration
    initial_delay: Duration = Field(0, description="The least wait for a policy that has never been active")
    min_while_active: PositiveCount | None = Field(None, description="1 by default")


class ScaleOut(Direction):
    cooldown: Duration = 0
    window: Duration | None = Field(None, description="Grow only to the lowest count wanted in this time")


class ScaleIn(Direction):
    window: AutoDuration = "auto"
    cooldown: AutoDuration = "auto"
    max_disruption: Share = "100%"
    interrupt_jobs: bool | None = Field(None, description="Lower a service's count even if that can kill a running job")


class Rules(Settings):
    min: Count = 0
    max: Count
    interval: Annotated[PositiveDuration, AfterValidator(_whole_ticks)] = TICK_SECONDS
    scale_out: ScaleOut = Field(default_factory=ScaleOut)
    scale_in: ScaleIn = Field(default_factory=ScaleIn)
    shared_cooldown: bool | None = Field(None, description="The last change's cooldown holds both directions")
    idle: Idle | None = None
    during: Period | None = Field(None, description="Outside these times only a pin changes the count")
    schedules: tuple[Schedule, ...] = Field((), max_length=50)
    checks: Sequence[CheckRules]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.min > self.max:
            raise ValueError(f"min ({self.min}) is above max ({self.max}); lower min or raise max")
        if self.idle and (floor := self.idle.min_while_active or 0) > self.max:
            raise ValueError(f"the min while active ({floor}) is above max ({self.max}); lower it or raise max")
        names = [check.name for check in self.checks]
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"two checks are named {repeated!r}; rename one")
        return self

    @property
    def is_live(self) -> bool:
        """Whether its decisions are carried out."""
        return True

    @property
    def window(self) -> float:
        window = self._resolve(self.scale_in.window, AUTO_WINDOW)
        if self.scale_in.window != "auto":
            return window
        # A job that was last seen waiting may be in neither count for a while.
        return max([window, *(self.interval + check.running_lag for check in self.checks if check.running_lag)])

    @property
    def cooldown(self) -> float:
        return self._resolve(self.scale_in.cooldown, AUTO_COOLDOWN)

    @property
    def min_while_active(self) -> int:
        return max(self.min, (self.idle and self.idle.min_while_active) or 1)

    @property
    def longest_job_time(self) -> float:
        return max((check.strategy.job_seconds for check in self.checks), default=0)

    @property
    def longest_startup(self) -> float:
        """A worker that is not ready after this long is taken not to be coming."""
        return LONGEST_STARTUP

    @property
    def longest_rate_period(self) -> float:
        limits = (*(self.scale_out.rate_limits or ()), *(self.scale_in.rate_limits or ()))
        return max((limit.period for limit in limits), default=0)

    def _resolve(self, setting: float | Literal["auto"], usual: float) -> float:
        if setting != "auto":
            return setting
        paced = [check.strategy.paces_itself for check in self.checks if check.needs_reading]
        return 0 if paced and all(paced) else usual
