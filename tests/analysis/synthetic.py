"""Run folders made without training, through the writers that training uses."""

import contextlib
import functools
import io
import tomllib
from typing import NamedTuple
from unittest import mock

import numpy as np
import tomli_w

from ppo_db.analysis.reading.own_runs import expected_columns
from ppo_db.cli.main import main
from ppo_db.config.resolve import configure
from ppo_db.storage.archive import write_archive
from ppo_db.storage.folder import RunFolder, Status
from ppo_db.storage.tables import Table
from ppo_db_rollouts.visits import Tally, Visits

STEPS_PER_ROW = 100

_configure = functools.cache(configure)


class Result(NamedTuple):
    status: int
    out: str
    err: str


def command(*arguments):
    """`ppo-db` in this process, which spares the imports."""
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        status = main(list(map(str, arguments)))
    return Result(status, out.getvalue(), err.getvalue())


def without_drawing():
    """Curves come out as empty files within this context, which saves time in tests that read only numbers."""
    from ppo_db.analysis.figures.rendering import Drawing

    return mock.patch("ppo_db.analysis.figures.curve_figure.render", return_value=Drawing(b"", []))


@mock.patch("os.fsync", lambda _: None)  # Waiting for the disk would take most of the time.
def make_run(path, scores=(1.0, 2.0, 3.0), *, state="finished", columns=None, **settings):
    """Each row has one episode, with that row's score."""
    folder = RunFolder(path)
    folder.path.mkdir(parents=True)
    folder.write_about({"ranks": 1})
    config = _configure(**{"num_timesteps": max(1, len(scores)) * STEPS_PER_ROW} | settings)
    folder.write_config(config)
    blanks = dict.fromkeys(name for name in expected_columns(config) if name != "first_reward_step")
    folder.write_status(Status(state, len(scores), len(scores) * STEPS_PER_ROW))
    rows = []
    for index, score in enumerate(scores):
        steps = (index + 1) * STEPS_PER_ROW
        row = blanks | {"tcount": steps, "frames": 4 * steps, "total_secs": steps / 50, "tps": 50.0, "opt_ent": 1.25}
        row |= {"epcount": index + 1, "eprew": score, "eprew_recent": score, "bonus_mean": 2.5}
        rows.append(row | {name: values[index] for name, values in (columns or {}).items()})
    Table(folder.progress).add(rows)
    return folder


def store_settings(folder, settings):
    """Changes config.toml directly, so that it can name a plug-in or an env that is not there."""
    folder.config.write_text(tomli_w.dumps(tomllib.loads(folder.config.read_text()) | settings))


def store_visits(folder, *periods, key="position"):
    """Each period of 300 steps maps positions to their visits, or to their visits, bonus, deaths and rewards."""
    visits = Visits()
    for number, period in enumerate(periods):
        sums = [amount if isinstance(amount, tuple) else (amount, 0, 0, 0) for amount in period.values()]
        visits.add(Tally(np.array(list(period)), np.array(sums, float)), 300 * number, 300 * number + 300)
    write_archive(folder.visits, {"key": key, "steps": 300 * len(periods), **visits.get_state()})
