"""Finds the cause in an error of TensorFlow, whose message buries it between a traceback and the names of ops."""

import contextlib
import re
from collections.abc import Iterator

import tensorflow as tf

from ppo_db.compute.engine import Engine
from ppo_db.errors import TrainingFailure

_NOT_THE_CAUSE = re.compile(
    r"^(Graph execution error:|Detected at node |  File |    |<stack traces|Hint: If you|\d+ (root|succ|derived)).*"
    r"|^ +\(\d+\) [A-Z_]+: |\[\[.*\]\]|\[Op:.*|\{\{.*?\}\}",
    re.MULTILINE,
)


def cause_of(error: tf.errors.OpError) -> str:
    lines = (line.strip().rstrip(".") for line in _NOT_THE_CAUSE.sub("", error.message).splitlines())
    return f"{type(error).__name__}: {'; '.join(dict.fromkeys(filter(None, lines)))}"


@contextlib.contextmanager
def explaining_op_errors(engine: Engine) -> Iterator[None]:
    """Turns an error of TensorFlow into a `TrainingFailure` that names the cause and what to try."""
    try:
        yield
    except tf.errors.ResourceExhaustedError as error:
        raise TrainingFailure(
            f"the {'GPU' if engine.on_gpu else 'machine'} ran out of memory ({cause_of(error)}). Resume with a "
            f"--slice_size below {engine.slice_size:,}. If that does not help, start a run with a lower "
            "--envs_per_process, or for an --algo with a replay, a lower --batch_size."
        ) from error
    except tf.errors.OpError as error:
        advice = " TensorFlow may have printed more above, and ppo-db doctor tests the GPU." if engine.on_gpu else ""
        raise TrainingFailure(f"{cause_of(error)}.{advice}") from error
