"""Random sequences of training, kills, deleted files and exports, after which no good model and no row is gone."""

import contextlib
import itertools
import os
import random

import numpy as np
import pytest

import ppo_db
from ppo_db import UsageError
from ppo_db.cli.main import main
from ppo_db.storage.model import SavedModel
from tests.end_to_end.paid import PAID_DQN, Paid
from tests.support import read_rows


class Killed(BaseException):
    """Nothing in ppo-db catches this, so the job saves nothing more."""


class Mishaps:
    """Each method is one thing that may happen to a run. Scores are random, so a job never repeats an earlier one."""

    def __init__(self, tmp_path, seed):
        self.folder, self.rng = tmp_path / "run", random.Random(seed)
        self._exports = (tmp_path / f"export-{number}" for number in itertools.count())
        self._deleted = {}
        self._writes_left = None

    def on_write(self, _descriptor):
        """Stands in for `os.fsync`, which every model, checkpoint and table passes before it takes effect."""
        if self._writes_left is not None:
            self._writes_left -= 1
            if self._writes_left < 0:
                raise Killed

    def train(self):
        """Starts or resumes the run, with a goal that may be lower than before."""
        self._pay()
        settings = PAID_DQN | {"checkpoint_every": self.rng.choice([1, 3, 100]), "save_period": self.rng.random() < 0.3}
        steps = 16 * (len(self._rows("progress.csv")) + self.rng.randint(-2, 4))
        try:
            ppo_db.train(
                self.folder, resume=True, **settings, save_freq=32, num_timesteps=max(16, steps), callback=self._pay
            )
        except UsageError as refusal:
            assert any(word in str(refusal) for word in ("cannot resume", "cannot shrink", "is missing", "is taken"))
            for path in [path for path in self._deleted if "shrink" not in str(refusal) and not path.exists()]:
                path.write_bytes(self._deleted.pop(path))  # As the message advises.

    def kill(self):
        self._writes_left = self.rng.randrange(24)
        with contextlib.suppress(Killed):
            self.train()
        self._writes_left = None

    def delete(self):
        pattern = self.rng.choice(["checkpoints/*", "checkpoints/*", "replay/*", "*.npz", "*.csv", "*.*"])
        if paths := sorted(self.folder.glob(pattern)):
            path = self.rng.choice([paths[-1], self.rng.choice(paths)])
            self._deleted[path] = path.read_bytes()
            path.unlink()

    def export(self):
        out, model = next(self._exports), self.folder / "model.npz"
        can_export = all((self.folder / name).exists() for name in ("model.npz", "run.json", "config.toml"))
        can_export = can_export and SavedModel.read(model).steps > 0
        assert main(["export", str(self.folder), "--out", str(out), "--episodes", "1"]) == (0 if can_export else 2)
        if can_export:
            np.testing.assert_equal(SavedModel.read(out).weights, SavedModel.read(model).weights)

    def work(self):
        """The best model's score, the most steps of any model, and all rows."""
        models = [SavedModel.read(path) for path in self.folder.rglob("model*.npz")]
        score = SavedModel.read(best).score if (best := self.folder / "best.npz").exists() else -1
        rows = {frozenset(cell for cell in row.items() if cell[1]) for row in self._rows("*.csv")}
        return score, max((model.steps for model in models), default=0), rows

    def _rows(self, pattern):
        return [row for path in self.folder.rglob(pattern) for row in read_rows(path)]

    def _pay(self, _update=None):
        Paid.pay = self.rng.randrange(1000)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.exhaustive) for seed in range(1, 20))])
def test_no_better_model_and_no_whole_row_is_ever_gone(seed, tmp_path, monkeypatch):
    mishaps = Mishaps(tmp_path, seed)
    monkeypatch.setattr(os, "fsync", mishaps.on_write)
    names = ["train", *mishaps.rng.choices(["train", "kill", "delete", "export"], [3, 4, 3, 1], k=18), "train"]
    for number, name in enumerate(names):
        score, steps, rows = mishaps.work()
        assert rows or number != 1, "the first job logged nothing"
        getattr(mishaps, name)()
        if name != "delete":
            score_now, steps_now, rows_now = mishaps.work()
            assert (score_now >= score, steps_now >= steps, rows - rows_now) == (True, True, set()), names[: number + 1]
