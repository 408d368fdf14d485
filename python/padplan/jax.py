"""Count or forbid JAX's compilations, by the events that JAX itself reports.

Both context managers watch the whole process, so they also see what other threads compile.
Loading a program from JAX's persistent cache counts, since it stalls a step too.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax.monitoring

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["CompileError", "CountCompiles", "ForbidCompile"]

_COMPILE_EVENT = "/jax/core/compile/backend_compile_duration"
_watchers: list[CountCompiles] = []


class CompileError(RuntimeError):
    """JAX compiled inside `ForbidCompile`."""


class CountCompiles:
    """Notes each compilation in its `with` block."""

    def __init__(self) -> None:
        self.functions: list[str] = []
        """The name of each function that was compiled."""
        self.seconds = 0.0
        """The time that the backend spent on them."""

    @property
    def count(self) -> int:
        """The number of compilations."""
        return len(self.functions)

    def __enter__(self) -> Self:
        if self not in _watchers:
            self.functions, self.seconds = [], 0.0
        _watchers.append(self)
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        _watchers.remove(self)


class ForbidCompile(CountCompiles):
    """Raises `CompileError` from the call that compiles in its `with` block.

    If the block swallows that error, it is raised again when the block ends.
    """

    def __init__(self, message: str = "JAX compiled where that is forbidden") -> None:
        super().__init__()
        self.message = message

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        super().__exit__(kind, *exception)
        if kind is None and self.functions:
            raise self._error()

    def _error(self) -> CompileError:
        return CompileError(f"{self.message}: {', '.join(self.functions)}")


def _on_event(event: str, duration_secs: float, **details: str | int) -> None:
    if event != _COMPILE_EVENT:
        return
    watchers = dict.fromkeys(_watchers)
    for watcher in watchers:
        watcher.functions.append(str(details.get("fun_name", "a function")))
        watcher.seconds += duration_secs
    for watcher in reversed(watchers):
        if isinstance(watcher, ForbidCompile):
            raise watcher._error()


# One listener for good: older releases of JAX have no public way to remove one.
jax.monitoring.register_event_duration_secs_listener(_on_event)
