import nbclient
import nbformat

from tests.support import ROOT, read_rows


def test_the_tutorial_runs_in_a_jupyter_kernel_at_a_tiny_size(tmp_path):
    notebook = nbformat.read(ROOT / "docs/tutorial.ipynb", as_version=4)
    notebook.cells[1].source += "\nSTEPS, SEEDS = 1, [1]"
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=300)
    folder = tmp_path / "runs/tutorial"
    assert (folder / "coverage.pdf").read_bytes().startswith(b"%PDF")
    assert 0 < float(read_rows(folder / "absence-1/progress.csv")[0]["bonus_mean"]) < 1
    table = (folder / "coverage.tex").read_text()
    assert all(name in table for name in ("Absence (ours)", "No bonus", "rnd", "db-episodic"))
