import json

import pytest

from tests.analysis.synthetic import command, make_run


def make_seeds(folder, name, scores, **settings):
    return [make_run(folder / f"{name}-{seed}", [score], seed=seed, **settings) for seed, score in enumerate(scores)]


def store_audit(folder, share, noise="box", steps=100):
    audit = {"format": 1, "noise": noise, "steps": steps, "transitions": 64, "clean_mean": 2.5}
    figures = {"noise_share": {"value": share, "low": None, "high": None}, "mean_shift": None, "rank_correlation": None}
    folder.audit(noise).write_text(json.dumps(audit | figures))


def records(folder):
    return {row["method"]: row for row in json.loads(command("stats", folder, "--noise", "--json").out)}


@pytest.fixture
def noisy_runs(tmp_path):
    make_seeds(tmp_path, "random", [1, 3], preset="random")
    for folder in make_seeds(tmp_path, "clean", [8, 12]):
        store_audit(folder, 1.0)
    return make_seeds(tmp_path, "box", [3, 5], box_noise=True)


def test_the_table_has_the_gains_the_share_kept_and_the_noise_share(tmp_path, noisy_runs):
    for folder, share in zip(noisy_runs, [0.1, 0.3], strict=True):
        store_audit(folder, share)
    lines = command("stats", tmp_path, "--noise").out.splitlines()
    assert lines[0].endswith("Gains are over random play's 2.0 (measured)")
    cells = [cell.strip() for cell in lines[4].strip("|").split("|")]
    assert cells == ["db", "2", "8.0 (6.0 to 10.0)", "2.0 (1.0 to 3.0)", "25%", "0.20 (0.10 to 0.30)"]
    assert r"25\%" in command("stats", tmp_path, "--noise", "--latex").out
    row = records(tmp_path)["db"]
    assert (row["kept"], row["noisy_gain_max"], row["noise_share_runs"]) == (0.25, 3, 2)


@pytest.mark.parametrize("other", [{"steps": 50}, {"noise": "pixel"}])
def test_an_audit_of_an_earlier_model_or_of_other_noise_does_not_count(tmp_path, noisy_runs, other):
    store_audit(noisy_runs[0], 0.1)
    store_audit(noisy_runs[1], 0.9, **other)
    row = records(tmp_path)["db"]
    assert (row["noise_share"], row["notes"]) == (0.1, "1 without a noise share")


@pytest.mark.parametrize(("clean", "kept"), [([1, 4], 4), ([1, 3], None), ([0, 1], None)])
def test_a_share_of_no_sure_gain_is_marked_or_blank(tmp_path, noisy_runs, clean, kept):
    make_seeds(tmp_path, "icm-clean", clean, bonus="icm")
    make_seeds(tmp_path, "icm-box", [4, 4], bonus="icm", box_noise=True)
    row = records(tmp_path)["icm"]
    assert (row["kept"], row["notes"]) == (kept, "a clean seed gains nothing")


def test_runs_without_noise_are_refused(tmp_path):
    make_seeds(tmp_path, "clean", [8])
    result = command("stats", tmp_path, "--noise")
    assert result.status == 2 and "both clean and with noise" in result.err
