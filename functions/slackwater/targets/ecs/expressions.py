"""Evaluates ECS's cluster query language against a node's traits. None means that the result is unknown."""

import operator
import re
from collections import deque
from collections.abc import Callable

from slackwater.core.cluster import Traits, likely_values

INSTANCE_TRAIT = "unique.ec2InstanceId"
# The groups of an instance's tasks, one per line.
TASK_GROUPS = "task:group"
# Marks an instance that may run tasks of other groups too.
UNREAD_GROUPS = "unique.unreadGroups"

_NEGATIONS = {"!=": "==", "not_equals": "==", "!in": "in", "not_in": "in", "!~": "=~", "not_matches": "=~"}
# AWS does not say what a negated operator means for an instance with several tasks.
_TASK_GROUP_OPERATORS = ("==", "equals", "in", "=~", "matches")
_ORDERINGS: dict[str, Callable[[float, float], bool]] = {
    **dict.fromkeys((">", "greater_than"), operator.gt),
    **dict.fromkeys((">=", "greater_than_equal"), operator.ge),
    **dict.fromkeys(("<", "less_than"), operator.lt),
    **dict.fromkeys(("<=", "less_than_equal"), operator.le),
}
_TOKEN = re.compile(
    r"""'[^']*'|"[^"]*"|&&|\|\||[=!<>]=|[=!]~|!(?:in|exists)\b|[()!<>]|(?:\[[^]]*]|[^\s()=!<>&|])+|\S"""
)


def is_capability(attribute: str) -> bool:
    """An agent registers dozens of these. They are not kept as traits."""
    return "ecs.capability." in attribute


def holds(expression: str, traits: Traits) -> bool | None:
    tokens = deque(_TOKEN.findall(expression))
    try:
        result = _any_of(tokens, traits)
    except (IndexError, ValueError, re.error, RecursionError):
        return None
    return None if tokens else result


def _accept(tokens: deque[str], *spellings: str) -> bool:
    return bool(tokens and tokens[0].lower() in spellings and tokens.popleft())


def _any_of(tokens: deque[str], traits: Traits) -> bool | None:
    results = [_all_of(tokens, traits)]
    while _accept(tokens, "or", "||"):
        results.append(_all_of(tokens, traits))
    return True if True in results else None if None in results else False


def _all_of(tokens: deque[str], traits: Traits) -> bool | None:
    results = [_term(tokens, traits)]
    while _accept(tokens, "and", "&&"):
        results.append(_term(tokens, traits))
    return False if False in results else None if None in results else True


def _term(tokens: deque[str], traits: Traits) -> bool | None:
    if _accept(tokens, "not", "!"):
        return _negate(_term(tokens, traits))
    if not _accept(tokens, "("):
        return _comparison(tokens, traits)
    result = _any_of(tokens, traits)
    if not _accept(tokens, ")"):
        raise ValueError("a parenthesis is not closed")
    return result


def _comparison(tokens: deque[str], traits: Traits) -> bool | None:
    subject, verb = tokens.popleft(), tokens.popleft().lower()
    argument = "" if verb.endswith("exists") else tokens.popleft()
    if subject == TASK_GROUPS and subject in traits and verb in _TASK_GROUP_OPERATORS:
        found = any(_compare(group, verb, argument) for group in traits[subject].splitlines())
        return None if not found and UNREAD_GROUPS in traits else found
    if (trait := _trait(subject)) is None:
        return None
    values = likely_values(traits, trait, exact=_NEGATIONS.get(verb, verb) in ("==", "equals", "in"))
    results = [_evaluate_value(value, verb, argument) for value in values]
    return False if False in results else None if None in results else True


def _evaluate_value(value: str | None, verb: str, argument: str) -> bool | None:
    if verb.endswith("exists"):
        return (value is not None) == (verb == "exists")
    if value is None:
        # AWS does not say whether a missing attribute differs from a value.
        return None if verb in _NEGATIONS else False
    result = _compare(value, _NEGATIONS.get(verb, verb), argument)
    return _negate(result) if verb in _NEGATIONS else result


def _trait(subject: str) -> str | None:
    if subject.startswith("attribute:") and not is_capability(subject):
        return subject.removeprefix("attribute:")
    return INSTANCE_TRAIT if subject == "ec2InstanceId" else None


def _compare(value: str, verb: str, argument: str) -> bool | None:
    if verb in ("==", "equals"):
        return value == _unquoted(argument)
    if verb == "in":
        return value in map(_unquoted, argument.strip("[]").split(","))
    if verb in ("=~", "matches"):
        return re.fullmatch(_unquoted(argument), value) is not None
    return _ORDERINGS[verb](float(value), float(_unquoted(argument))) if verb in _ORDERINGS else None


def _unquoted(text: str) -> str:
    return text.strip().strip("'\"")


def _negate(result: bool | None) -> bool | None:
    return None if result is None else not result
