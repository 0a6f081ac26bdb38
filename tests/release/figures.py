"""What is pinned of a run: its tables, the size of each weight, and the layout of its checkpoint."""

import numpy as np

from tests.support import untimed_rows

TABLES = ("progress.csv", "monitor.csv", "eval.csv")


def figures_of(folder):
    with np.load(max((folder / "checkpoints").glob("update-*.npz"))) as checkpoint:
        arrays = {name: checkpoint[name] for name in checkpoint if name != "manifest"}
    weights = {name: array for name, array in arrays.items() if name.startswith("optimizer/agent/")}
    return {
        "tables": {name: untimed_rows(folder / name) for name in TABLES if (folder / name).exists()},
        "norms": {name: float(np.linalg.norm(weight.astype(np.float64))) for name, weight in weights.items()},
        "layout": {name: f"{array.dtype}{list(array.shape)}" for name, array in arrays.items() if "/envs/" not in name},
    }
