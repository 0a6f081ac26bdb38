"""`--wrapper`: Gymnasium wrappers, written as `Name`, `module:Class` or `module:Class(argument=1)`."""

import ast
import functools
import math
import re
import sys
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from ppo_db.config.plug_ins import load, reference
from ppo_db.errors import UsageError, described, suggest

_CALL = re.compile(r"(?P<name>[\w.:<>]+)\s*(?P<arguments>\(.*\))?", re.DOTALL)
_FORM = "Write Name(argument=1) for one of gymnasium.wrappers, or module:Class(argument=1), with plain values."


def wrapper_text(wrapper: Any) -> Any:
    """The text under which a run stores a wrapper class, a function, or a `functools.partial` of either."""
    if isinstance(wrapper, functools.partial) and not wrapper.args:
        arguments = ", ".join(f"{name}={_plain(value)!r}" for name, value in wrapper.keywords.items())
        return f"{reference(wrapper.func)}({arguments})"
    return reference(wrapper) if callable(wrapper) else wrapper


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic) else value


class _Infinity(ast.NodeTransformer):
    """Reads `inf`, which Python prints but has no literal for."""

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Constant(math.inf) if node.id == "inf" else node


def parse_wrapper(text: str) -> tuple[str, list[Any], dict[str, Any]]:
    """Returns the name, arguments and keywords. The text is never evaluated, as it may come from anyone."""
    try:
        parts = _CALL.fullmatch(text).groupdict("()")  # type: ignore[union-attr]
        call: Any = _Infinity().visit(ast.parse(f"wrapper{parts['arguments']}", mode="eval").body)
        if not isinstance(call.func, ast.Name):
            raise ValueError
        arguments = list(map(ast.literal_eval, call.args))
        keywords = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
    except (AttributeError, SyntaxError, TypeError, ValueError):
        raise UsageError(f"cannot read the wrapper {text!r}. {_FORM}") from None
    return parts["name"], arguments, keywords


def load_wrapper(text: str) -> Callable[[gymnasium.Env], gymnasium.Env]:
    """Returns a function that wraps an env."""
    name, arguments, keywords = parse_wrapper(text)
    kind = find_wrapper(name)
    is_wrapper_class = isinstance(kind, type) and issubclass(kind, gymnasium.Wrapper)
    if not callable(kind) or (not is_wrapper_class and (arguments or keywords)):
        raise UsageError(f"the wrapper {name} must extend gymnasium.Wrapper, or be a function of the env alone.")
    return functools.partial(_wrap, text, kind, arguments, keywords)


def find_wrapper(name: str) -> Any:
    if ":" in name and name.partition(":")[0].partition(".")[0] not in sys.stdlib_module_names:
        return load("wrapper", name, needs_tensorflow=False)
    known = [own for own in gymnasium.wrappers.__all__ if own[0].isupper()]
    if (own := name.removeprefix("gymnasium.wrappers.")) not in known:
        raise UsageError(f"unknown wrapper {name!r}. {suggest(own, known, _FORM)}")
    return getattr(gymnasium.wrappers, own)


def _wrap(text: str, kind: Any, arguments: list[Any], keywords: dict[str, Any], env: gymnasium.Env) -> gymnasium.Env:
    try:
        wrapped = kind(env, *arguments, **keywords)
    except Exception as error:
        raise UsageError(f"cannot apply the wrapper {text}: {described(error)}. Check its arguments.") from error
    if not isinstance(wrapped, gymnasium.Env):
        raise UsageError(f"the wrapper {text} returned {wrapped!r}. It must return the wrapped env.")
    return wrapped
