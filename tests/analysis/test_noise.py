import json

import pytest

from tests.analysis.synthetic import command, make_run


def make_seeds(folder, name, scores, **settings):
    return [make_run(folder / f"{name}-{seed}", [score], seed=seed, **settings) for seed, score in enumerate(scores)]


def store_audit(folder, share, noise="box", steps=100, transitions=64):
    audit = {"format": 1, "noise": noise, "steps": steps, "transitions": transitions, "clean_mean": 2.5}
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
    assert (row["noise_share"], row["notes"]) == (0.1, "1 not audited")


@pytest.mark.parametrize(("clean", "kept"), [([1, 4], 4), ([1, 3], None), ([0, 1], None)])
def test_a_share_of_no_sure_gain_is_marked_or_blank(tmp_path, noisy_runs, clean, kept):
    make_seeds(tmp_path, "icm-clean", clean, bonus="icm")
    make_seeds(tmp_path, "icm-box", [4, 4], bonus="icm", box_noise=True)
    row = records(tmp_path)["icm"]
    assert (row["kept"], row["notes"]) == (kept, "a clean seed gains nothing, 2 not audited")


def test_audits_of_different_episodes_are_marked(tmp_path, noisy_runs):
    store_audit(noisy_runs[0], 0.1)
    store_audit(noisy_runs[1], 0.9, transitions=8)
    assert records(tmp_path)["db"]["notes"] == "audits with different settings"


@pytest.mark.parametrize("shorter", [{"num_timesteps": 50}, {"max_episodes": 1}])
def test_methods_of_different_lengths_are_marked(tmp_path, noisy_runs, shorter):
    make_seeds(tmp_path, "icm-clean", [5, 5], bonus="icm", **shorter)
    make_seeds(tmp_path, "icm-box", [4, 4], bonus="icm", box_noise=True, **shorter)
    assert [row["notes"].startswith("unequal lengths") for row in records(tmp_path).values()] == [True, True]


def test_a_method_with_one_side_missing_keeps_its_row(tmp_path, noisy_runs):
    make_seeds(tmp_path, "icm-clean", [5], bonus="icm")
    row = records(tmp_path)["icm"]
    assert (row["clean_gain"], row["kept"], row["notes"]) == (3, None, "clean: single seed, noisy: no runs")


def test_the_papers_other_loss_weights_under_noise_are_marked(tmp_path):
    make_seeds(tmp_path, "clean", [900, 900], env="MsPacman")
    make_seeds(tmp_path, "box", [600, 600], env="MsPacman", box_noise=True)
    assert "other loss weights under noise" in records(tmp_path)["db"]["notes"]


def test_only_db_has_the_papers_loss_weights_as_its_usual_ones(tmp_path):
    for name, noise in (("clean", False), ("box", True)):
        make_seeds(tmp_path, name, [9], bonus="db-local", box_noise=noise)
        make_seeds(tmp_path, f"heavy-{name}", [9], bonus="db-local", box_noise=noise, loss_kl_weight=0.1)
    assert set(records(tmp_path)) == {"db-local, loss_kl_weight=0.003", "db-local, loss_kl_weight=0.1"}


def test_sticky_runs_with_noise_are_compared_with_sticky_runs_and_their_random_play(tmp_path, noisy_runs):
    make_seeds(tmp_path, "sticky-random", [1, 1], preset="random", sticky=True)
    make_seeds(tmp_path, "sticky", [5, 5], sticky=True)
    make_seeds(tmp_path, "both", [4, 4], sticky=True, box_noise=True)
    rows = {row["variant"]: row for row in json.loads(command("stats", tmp_path, "--noise", "--json").out)}
    assert [rows["box+sticky"][name] for name in ("compared_with", "random", "kept")] == ["sticky", 1, 0.75]
    assert [rows["sticky"][name] for name in ("compared_with", "random", "kept")] == ["clean", 2, 0.375]


def test_random_play_by_other_rules_is_not_the_floor(tmp_path):
    make_seeds(tmp_path, "random", [0, 0], preset="random", max_episode_steps=100)
    make_seeds(tmp_path, "clean", [8, 8])
    make_seeds(tmp_path, "box", [4, 4], box_noise=True)
    assert [records(tmp_path)["db"][name] for name in ("random", "random_is_published")] == [1.7, True]


def test_runs_without_noise_are_refused(tmp_path):
    make_seeds(tmp_path, "clean", [8])
    result = command("stats", tmp_path, "--noise")
    assert result.status == 2 and "both clean and with noise" in result.err
