"""Checks that runs begun by a release and resumed by this checkout equal the release's own, bit for bit.

python scripts/compare_release.py [COMMIT] [--freeze FOLDER]
"""

import argparse
import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from scripts.commits import RELEASE, ROOT, check_out, python_path
from tests.release.figures import TABLES, figures_of
from tests.release.runs import RANKS, RUNS, WITH_CHECKPOINT
from tests.support import MPIEXEC


def train(tree: Path, action: str, folder: Path) -> None:
    for ranks in sorted(set(RANKS.values())):
        launcher = [*MPIEXEC, "-n", str(ranks)] if ranks > 1 else []
        names = [name for name in RUNS if RANKS[name] == ranks]
        command = [*launcher, sys.executable, "-m", "tests.release.runs", action, str(folder), *names]
        subprocess.run(command, cwd=tree, env=os.environ | {"PYTHONPATH": python_path(tree)}, check=True)


def differences(ours: Path, theirs: Path) -> list[str]:
    """Columns and arrays that only this checkout has are no difference."""
    found = []
    our_tables = figures_of(ours)["tables"]
    for table, rows in figures_of(theirs)["tables"].items():
        if not all(row.items() <= own.items() for row, own in zip(rows, our_tables[table], strict=True)):
            found.append(table)
    for path in [max(theirs.glob("checkpoints/*.npz")), *theirs.glob("*.npz")]:
        with np.load(path) as expected, np.load(ours / path.relative_to(theirs)) as actual:
            names = [name for name in expected if name != "manifest"]
            found += [f"{path.name}: {name}" for name in names if not np.array_equal(actual[name], expected[name])]
    return found


def freeze(begun: Path, continued: Path, target: Path) -> None:
    for name in RUNS:
        (target / name).mkdir(parents=True)
        kept = [begun / name / "config.toml", begun / name / "run.json"]
        if name in WITH_CHECKPOINT:
            (target / name / "checkpoints").mkdir()
            kept += [max(begun.glob(f"{name}/checkpoints/*.npz")), *begun.glob(f"{name}/*.npz")]
            kept += [begun / name / table for table in TABLES if (begun / name / table).exists()]
        for path in kept:
            shutil.copy(path, target / path.relative_to(begun))
    figures = {name: figures_of(continued / name) for name in RUNS}
    (target / "figures.json.gz").write_bytes(gzip.compress(json.dumps(figures).encode(), mtime=0))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", nargs="?", default=RELEASE, help="The release. [0.1.0]")
    parser.add_argument("--freeze", type=Path, help="Also store the release's runs in this new folder, as test data.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        release, begun, theirs, ours = (Path(scratch, name) for name in ("release", "begun", "theirs", "ours"))
        check_out(arguments.commit, release)
        shutil.copytree(ROOT / "tests/release", release / "tests/release", dirs_exist_ok=True)  # Today's list of runs.
        train(release, "begin", begun)
        train(release, "continue", shutil.copytree(begun, theirs))
        if arguments.freeze:
            freeze(begun, theirs, arguments.freeze)
        train(ROOT, "continue", shutil.copytree(begun, ours))
        found = {name: differences(ours / name, theirs / name) for name in RUNS}
    for name, different in found.items():
        print(f"{name:<16}{'differs in ' + ', '.join(different[:3]) if different else 'equal'}")
    return int(any(found.values()))


if __name__ == "__main__":
    sys.exit(main())
