"""The collective operations between the ranks (processes) of a training job."""

import os
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np

from ppo_db.errors import UsageError
from ppo_db_rollouts.moments import Moments

Value = TypeVar("Value")


class Communicator:
    """The communicator of a job with one rank. `MpiCommunicator` serves many, and all of them must make each call."""

    rank = 0
    size = 1
    waiting = False
    """Whether this rank is inside a call that needs the others."""

    @property
    def is_root(self) -> bool:
        return self.rank == 0

    def mean(self, array: np.ndarray) -> np.ndarray:
        """Returns the mean over ranks. It may overwrite `array`."""
        return array

    def share(self, value: Value) -> list[Value]:
        """Returns every rank's value, on every rank."""
        return [value]

    def gather(self, value: Value) -> list[Value]:
        """Returns every rank's value on rank 0, and an empty list on the others."""
        return [value]

    def broadcast(self, value: Value) -> Value:
        """Returns rank 0's value, on every rank."""
        return value

    def scatter(self, values: list[Any] | None) -> Any:
        """Returns this rank's entry of rank 0's list."""
        return values[0] if values else None

    def abort(self, status: int) -> NoReturn:
        """Ends every rank at once. One rank alone may call it."""
        os._exit(status)

    def pool(self, moments: Moments) -> Moments:
        return Moments.pool(self.share(moments))

    def agree(self, work: Callable[[], Value], *, root_only: bool = False) -> Value:
        """Runs `work`. A usage error on any rank is raised on all, so that none is left waiting."""
        result, complaint = None, None
        try:
            result = work() if self.is_root or not root_only else None
        except UsageError as error:
            complaint = error
        complaints = [found for found in self.share(complaint) if found]
        if complaints:
            raise complaints[0]
        return result  # type: ignore[return-value]

    def on_root(self, work: Callable[[Callable[[], None]], None], keep_up: Callable[[], None]) -> None:
        """Runs long `work` on rank 0 alone. Whenever `work` calls its argument, every rank calls `keep_up`."""
        if self.is_root:

            def tell_others() -> None:
                self.broadcast(True)
                keep_up()

            work(tell_others)
            self.broadcast(False)
        else:
            while self.broadcast(False):
                keep_up()
