"""Keeps torch.compile out of all but `summarize`, since the rest is code that it can neither trace nor speed up.

torch.compiler.disable would need torch imported first, and would double the cost of a small update. So a method asks
whether it is being traced, and only then steps outside.
"""

import sys
from collections.abc import Callable
from functools import wraps
from types import CodeType
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

_entries: set[CodeType] = set()


def entry(function: Function) -> Function:
    """Marks a function that is, or at once calls, one that asks `is_traced`."""
    _entries.add(function.__code__)
    return function


def constant(function: Function) -> Function:
    """Marks a function of constants, which the tracer then runs as plain Python, as `assume_constant_result` does."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def specialized(value: Any) -> Any:
    """Return nested settings as constants. The tracer may have made their numbers symbolic."""
    if isinstance(value, dict):
        return {name: specialized(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return [specialized(part) for part in value]
    if isinstance(value, bool) or not isinstance(value, int | float):
        return value
    return sys.modules["torch"].fx.experimental.symbolic_shapes.guard_scalar(value)


def is_compiling() -> bool:
    return "torch._dynamo" in sys.modules and bool(sys.modules["torch"].compiler.is_compiling())


@constant
def _exempt_entries() -> bool:
    """Or each would be compiled again for every shape and every key that it is called with.

    torch has no public name for this. Where it has moved, results are the same and only those compilations are back.
    """
    frames, types = sys.modules.get("torch._dynamo.eval_frame"), sys.modules.get("torch._dynamo.types")
    if hasattr(frames, "set_code_exec_strategy") and hasattr(types, "FrameExecStrategy"):
        skip = types.FrameAction.SKIP  # type: ignore[union-attr]
        for code in [*_entries]:
            frames.set_code_exec_strategy(code, types.FrameExecStrategy(skip, skip))  # type: ignore[union-attr]
    return True


def is_traced() -> bool:
    """Ask only if "torch._dynamo" is in `sys.modules`."""
    return bool(sys.modules["torch"].compiler.is_dynamo_compiling() and _exempt_entries())


@entry
def outside(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Ends the graph, and makes the call as plain Python."""
    return sys.modules["torch"].compiler.disable(function)(*arguments, **keywords)


def untraced(method: Function) -> Function:
    """For a method that can afford one more call."""

    @wraps(method)
    @entry
    def guarded(*arguments: Any, **keywords: Any) -> Any:
        if "torch._dynamo" in sys.modules and is_traced():
            return outside(method, *arguments, **keywords)
        return method(*arguments, **keywords)

    return guarded  # type: ignore[return-value]
