"""Beliefs as a few hundred bytes of JSON. A part is the list of its fields, so other fields need a new FORM."""

from collections.abc import Mapping
from typing import Any

from slackwater.core.strategies.wait_goal.beliefs import Beliefs
from slackwater.core.strategies.wait_goal.demand import Demand
from slackwater.core.strategies.wait_goal.job_time import Completions, Falls
from slackwater.core.strategies.wait_goal.response import Response
from slackwater.core.strategies.wait_goal.startup import Launches
from slackwater.core.strategies.wait_goal.step import Sample
from slackwater.core.strategies.wait_goal.waits import Waits

FORM = 1
_PARTS = {"done": Completions, "falls": Falls, "up": Launches, "waits": Waits, "load": Demand, "pace": Response}


def to_notes(beliefs: Beliefs) -> dict[str, Any]:
    parts: list[Any] = [beliefs.completions, beliefs.falls, beliefs.launches, beliefs.waits, beliefs.demand]
    parts += [beliefs.response] if beliefs.response.steps or beliefs.response.changes else []
    fields = [_short([getattr(part, name) for name in part.__slots__]) for part in parts]
    last = [round(beliefs.last.time, 2), *beliefs.last[1:]]
    return {"form": FORM, "last": last, "since": int(beliefs.since), **dict(zip(_PARTS, fields, strict=False))}


def from_notes(notes: Mapping[str, Any]) -> Beliefs | None:
    """None for notes of another form: learning again takes minutes, and misreading them could do harm."""
    if notes.get("form") != FORM:
        return None
    parts = [kind(*_copy(notes.get(key, []))) for key, kind in _PARTS.items()]
    return Beliefs(Sample(*notes["last"]), notes["since"], *parts)


def _short(values: list[Any]) -> list[Any]:
    # Many of the values are 0, and this runs on every tick of a simulation.
    return [_short(value) if type(value) is list else _five_digits(value) if value else 0 for value in values]


def _five_digits(value: float) -> float:
    if -1e-4 < value < 1e-4:
        return 0
    return float(f"{value:.5g}") if -1e4 < value < 1e4 else round(value)


def _copy(values: list[Any]) -> list[Any]:
    return [_copy(value) if type(value) is list else value for value in values]
