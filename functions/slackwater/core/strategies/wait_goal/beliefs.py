"""All that the strategy has learned, and how each reading changes it."""

from dataclasses import dataclass, field

from slackwater.core.readings import Points
from slackwater.core.strategies.wait_goal import cohorts, keeping
from slackwater.core.strategies.wait_goal.demand import Demand
from slackwater.core.strategies.wait_goal.job_time import Completions, Falls
from slackwater.core.strategies.wait_goal.response import Response
from slackwater.core.strategies.wait_goal.startup import Launches
from slackwater.core.strategies.wait_goal.step import Sample, Step
from slackwater.core.strategies.wait_goal.terms import Terms
from slackwater.core.strategies.wait_goal.waits import Waits

# Two readings that are further apart than an interval and this say nothing of the time between them.
LONGEST_GAP = 180


@dataclass(slots=True)
class Beliefs:
    last: Sample
    # When the unbroken run of readings began.
    since: float
    completions: Completions = field(default_factory=Completions)
    falls: Falls = field(default_factory=Falls)
    launches: Launches = field(default_factory=Launches)
    waits: Waits = field(default_factory=Waits)
    demand: Demand = field(default_factory=Demand)
    response: Response = field(default_factory=Response)

    def learn_times(self, sample: Sample, deleted: Points, interval: float) -> Step:
        if abs(sample.time - self.last.time) > interval + LONGEST_GAP:
            self._resume(sample)
        step = Step.between(self.last, sample._replace(time=max(sample.time, self.last.time)))
        self.last = step.after
        self.completions.watch(step)
        self.completions.count(deleted, step.after.time)
        self.falls.watch(step)
        self.launches.watch(step)
        if self.completions.busy_seconds:
            self.response = Response()
        else:
            self.response.watch(step)
        return step

    def learn_traffic(self, step: Step, terms: Terms) -> None:
        # Demand that was worked out with far too long a job time would keep idle workers for hours.
        if not 0 < self.demand.basis < 2 * terms.job_time:
            self.demand = Demand.steady(step.after.in_flight, terms.job_time)
        self.waits.watch(step, terms)
        self.demand.watch(step, terms, keeping.peak_memory(terms, self.waits.caution))

    def _resume(self, sample: Sample) -> None:
        """What was learned still holds, but nothing is inferred from the gap."""
        cohorts.age(self.waits.waiting, max(0, sample.time - self.last.time))
        cohorts.take_oldest(self.waits.waiting, self.last.visible - sample.visible)
        self.completions.minutes.clear()
        self.launches.starting.clear()
        self.response.steps.clear()
        self.last, self.since = sample, sample.time
