"""Records the arguments with which an env is made. An env that is not registered need not keep them anywhere."""

import contextlib
import inspect
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

ConstructorCalls = dict[int, tuple[Any, dict[str, Any]]]
"""Each object and its arguments, by the object's id. Holding the object keeps its id from being used again."""


@contextlib.contextmanager
def recording_constructors() -> Iterator[ConstructorCalls]:
    """Records the first call of `__init__` for each object that this thread makes, which is that of its own class."""
    calls: ConstructorCalls = {}

    def on_call(frame: FrameType, _event: str, _argument: Any) -> None:
        if frame.f_code.co_name == "__init__" and frame.f_code.co_argcount:
            (own_name, *names), positional, keywords, values = inspect.getargvalues(frame)
            arguments = {name: values[name] for name in names} | values.get(keywords or "", {})
            if values.get(positional or ""):
                arguments[str(positional)] = values[str(positional)]
            calls.setdefault(id(values[own_name]), (values[own_name], arguments))

    debugger = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield calls
    finally:
        sys.settrace(debugger)
