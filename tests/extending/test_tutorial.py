import nbclient
import nbformat

from tests.support import ROOT, read_rows

TINY = """
import functools, ppo_db
STEPS, SEEDS = 1, [1]
small = {"envs_per_process": 2, "nsteps_per_seg": 8, "nepochs": 1, "nminibatches": 1, "scaling_steps": 10, "workers": 0}
ppo_db.train = functools.partial(ppo_db.train, **small, eager=True)
"""


def test_the_tutorial_runs_in_a_jupyter_kernel_at_a_tiny_size(tmp_path):
    notebook = nbformat.read(ROOT / "docs/tutorial.ipynb", as_version=4)
    notebook.cells[1].source += TINY
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=300)
    folder = tmp_path / "runs/tutorial"
    assert (folder / "coverage.pdf").read_bytes().startswith(b"%PDF")
    assert 0 < float(read_rows(folder / "absence-1/progress.csv")[0]["bonus_mean"]) < 1
    table = (folder / "coverage.tex").read_text()
    assert all(name in table for name in ("Absence (ours)", "No bonus", "rnd", "db-episodic"))
