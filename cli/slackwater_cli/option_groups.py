"""Lets commands share a group of options, which Typer would have each of them list."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any


def with_option_group(command: Callable[..., None]) -> Callable[..., None]:
    """The command's first parameter is a dataclass, and each of its fields becomes an option."""
    first, *own = inspect.signature(command).parameters.values()
    shared = inspect.signature(first.annotation).parameters

    @wraps(command)
    def spread(**options: Any) -> None:
        group = first.annotation(**{name: options.pop(name) for name in shared})
        command(group, **options)

    spread.__signature__ = inspect.Signature([*shared.values(), *own])  # type: ignore[attr-defined]
    return spread
