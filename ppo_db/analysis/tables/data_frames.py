"""`load_runs` gives stored runs to Python programs as pandas tables."""

import functools
import os
from collections.abc import Callable, Collection, Sequence

import pandas as pd

from ppo_db.analysis.reading.discovery import Folders
from ppo_db.analysis.reading.loading import read_runs, require_columns
from ppo_db.analysis.reading.logged_run import Run
from ppo_db.analysis.reading.monitors import read_episodes
from ppo_db.analysis.results.summary import SUMMARY_COLUMNS, flat_summary, identity
from ppo_db.errors import UsageError


class RunTables:
    """The runs as tidy tables. Each table begins with the columns run, game, variant, method and seed."""

    def __init__(self, runs: Sequence[Run], columns: Collection[str] | None) -> None:
        self._runs = runs
        self._columns = columns

    @functools.cached_property
    def summary(self) -> pd.DataFrame:
        """This table has a row per run, with the fields of `ppo-db stats`."""
        table = pd.DataFrame(map(flat_summary, self._runs))
        return table.astype({name: float for name in table if table[name].isna().all()})

    @functools.cached_property
    def settings(self) -> pd.DataFrame:
        """This table has a row per run, and a column per setting."""
        return pd.DataFrame(identity(run) | run.settings for run in self._runs)

    @functools.cached_property
    def progress(self) -> pd.DataFrame:
        """This table has a row per update, with the columns of progress.csv."""
        kept = None if self._columns is None else list(dict.fromkeys(["tcount", *self._columns]))
        return self._stack(lambda run: run.progress.table if kept is None else run.progress.table.reindex(columns=kept))

    @functools.cached_property
    def episodes(self) -> pd.DataFrame:
        """This table has a row per episode, with its score, length and seconds. It is read on first use."""
        return self._stack(lambda run: run.peer_episodes if run.is_peer else read_episodes(run.folder.path))

    def _stack(self, table_of: Callable[[Run], pd.DataFrame]) -> pd.DataFrame:
        tables = [table_of(run) for run in self._runs]
        owners = pd.DataFrame(map(identity, self._runs))
        owners = owners.loc[owners.index.repeat([len(table) for table in tables])].reset_index(drop=True)
        return pd.concat([owners, pd.concat(tables, ignore_index=True)], axis=1)


def load_runs(*folders: str | os.PathLike[str] | Folders, columns: Collection[str] | None = None) -> RunTables:
    """Reads the runs in and below `folders`, including other libraries'. `columns` limits what `progress` holds."""
    paths = [path for part in folders for path in ([part] if isinstance(part, str | os.PathLike) else part)]
    if not paths:
        raise UsageError("load_runs was given no folder. Give a run, or a folder above runs.")
    columns = [columns] if isinstance(columns, str) else columns
    runs = read_runs(paths, None if columns is None else SUMMARY_COLUMNS.union(columns))
    require_columns(runs, columns or ())
    return RunTables(runs, columns)
