"""Folders of Stable-Baselines3's and baselines' monitor files, as runs."""

import json

import pytest

from ppo_db import load_runs
from tests.analysis.synthetic import command, make_run
from tests.analysis.test_plot import plotted
from tests.analysis.test_reading import stats
from tests.analysis.test_report import report, table


def write_monitor(path, rows=((1, 400, 1.0),), env_id="CartPole-v1", start=100.0, mark="#"):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = "".join(f"{score},{length},{seconds}\r\n" for score, length, seconds in rows)
    path.write_bytes(f"{mark}{json.dumps({'t_start': start, 'env_id': env_id})}\nr,l,t\r\n{lines}".encode())
    return path.parent


def write_zoo_file(path, **values):
    path.parent.mkdir(exist_ok=True)
    pairs = "  ".join(f"- - {name}\n    - {value}\n" for name, value in values.items())
    path.write_text(f"!!python/object/apply:collections.OrderedDict\n- {pairs}")


def test_a_peers_episodes_are_joined_on_one_clock(tmp_path):
    write_monitor(tmp_path / "0.monitor.csv", [(10, 10, 2.5), (30, 30, 9)])
    write_monitor(tmp_path / "1.monitor.csv", [(20, 20, 1)], start=102)
    write_monitor(tmp_path / "eval.monitor.csv", [(500, 500, 3)])
    tables = load_runs(tmp_path)
    assert tables.progress[["tcount", "total_secs", "eprew"]].to_numpy().tolist() == [
        [10, 2.5, 10],
        [30, 3, 15],
        [60, 9, 20],
    ]
    assert tables.episodes.score.tolist() == [10, 20, 30]
    assert list(tables.summary.loc[0, ["game", "state", "final_score"]]) == ["CartPole-v1", "finished", 30]


def test_peers_stand_beside_our_runs(tmp_path):
    for seed, length in enumerate([195, 190]):
        make_run(tmp_path / f"ours-{seed}", [1, 2], env="CartPole-v1", seed=seed)
        write_monitor(tmp_path / f"sb3-{seed}/monitor.csv", [(4 + 2 * seed, length, 1)])
    assert plotted(tmp_path, "--bins", 1) == [["ppo", 150, 1.5, 2], ["sb3 (monitor)", 192.5, 5, 2]]
    page = report(tmp_path)
    assert table(page, "final-scores")[1][-1].startswith("5")
    assert "length" not in page


@pytest.mark.parametrize(
    ("name", "mark", "env_id", "stated", "expected"),
    [
        ("0.monitor.csv", "#", "PongNoFrameskip-v4", "", ["Pong", "clean", 100, 400]),
        ("0.monitor.csv", "#", "PongNoFrameskip-v4", 'lengths = "steps"', ["Pong", "clean", 400, 1600]),
        ("0.0.monitor.csv", "#", "PongNoFrameskip-v4", "", ["Pong", "clean", 400, 1600]),
        ("monitor.csv", "# ", "PongNoFrameskip-v0", "", ["Pong", "sticky", 400, 1600]),
        ("0.monitor.csv", "#", "ALE/Pong-v5", "", ["Pong", "sticky", 400, 1600]),
        ("monitor.csv", "#", "None", 'env = "Hopper-v5"', ["Hopper-v5", "clean", 400, 400]),
    ],
)
def test_atari_lengths_are_frames_or_steps_by_their_writer(tmp_path, name, mark, env_id, stated, expected):
    write_monitor(tmp_path / name, env_id=env_id, mark=mark)
    if stated:
        (tmp_path / "monitor.toml").write_text(stated)
    assert list(load_runs(tmp_path).progress.loc[0, ["game", "variant", "tcount", "frames"]]) == expected


def test_the_zoo_gives_algorithm_seed_settings_and_length(tmp_path):
    env = "PongNoFrameskip-v4"
    for number, (rate, steps) in enumerate([(0.1, 100.0), (0.1, 1000.0), (0.2, 100.0)], 1):
        folder = write_monitor(tmp_path / f"{env}_{number}/0.monitor.csv", env_id=env)
        write_zoo_file(folder / env / "args.yml", algo="a2c", n_timesteps=-1, seed=70 + number)
        write_zoo_file(folder / env / "config.yml", learning_rate=rate, n_timesteps=steps)
    assert [[row[name] for name in ("method", "seed", "steps", "state")] for row in stats(tmp_path)] == [
        ["a2c (zoo), zoo.learning_rate=0.1", 71, 100, "finished"],
        ["a2c (zoo), zoo.learning_rate=0.1", 72, 100, "unfinished"],
        ["a2c (zoo), zoo.learning_rate=0.2", 73, 100, "finished"],
    ]


def test_the_zoos_python_tags_are_read_as_text_and_never_run(tmp_path):
    trap = f"!!python/object/apply:os.mkdir [{tmp_path / 'made'}]"
    for name in ("ReLU", "Tanh"):
        folder = write_monitor(tmp_path / name / "monitor.csv")
        write_zoo_file(folder / "env/args.yml", algo="ppo", seed=1, hook=trap)
        write_zoo_file(folder / "env/config.yml", policy_kwargs=f"{{activation: !!python/name:nn.{name} ''}}")
    assert [row["method"] for row in stats(tmp_path)] == [
        "ppo (zoo), zoo.policy_kwargs={'activation': 'nn.ReLU'}",
        "ppo (zoo), zoo.policy_kwargs={'activation': 'nn.Tanh'}",
    ]
    assert not (tmp_path / "made").exists()
    (folder / "env/config.yml").write_text("gamma: [0.9")
    assert stats(tmp_path)[1]["notes"][0].startswith(f"cannot read {folder / 'env/config.yml'}")


@pytest.mark.parametrize(
    ("folder", "method", "seed"),
    [
        ("ppo2_seed3", "ppo2", 3),
        ("ppo2", "ppo2", None),
        ("lr_1e-4", "lr_1e-4", None),
        ("dqn/seed-7", "dqn", 7),
        ("sac/CartPole-v1_2", "sac", 2),
        ("sac/CartPole-v1/4", "sac", 4),
    ],
)
def test_the_folder_names_method_and_seed(tmp_path, folder, method, seed):
    write_monitor(tmp_path / folder / "monitor.csv")
    assert [(row["method"], row["seed"]) for row in stats(tmp_path)] == [(f"{method} (monitor)", seed)]


def test_namesakes_in_other_places_and_unnamed_envs_are_kept_apart(tmp_path):
    for place in ("old", "new"):
        write_monitor(tmp_path / "named" / place / "ppo-1/monitor.csv")
        write_monitor(tmp_path / "unnamed" / place / "monitor.csv", env_id=None)
    assert len({row["method"] for row in stats(tmp_path / "named")}) == 2
    assert len({row["game"] for row in stats(tmp_path / "unnamed")}) == 2


COMMENT = '#{"t_start": 1700000000.0, "env_id": "CartPole-v1"}\n'
FIRST_JOB = "".join(f"20.0,20,{second}.0\n" for second in range(1, 201))
SECOND_JOB = "".join(f"200.0,200,{second}.5\n" for second in range(1, 101))


@pytest.mark.parametrize("between", ["", "r,l,t\n", f"{COMMENT}r,l,t\n"], ids=["nothing", "a header", "a comment"])
def test_a_files_own_order_is_the_order_of_play(tmp_path, between):
    (tmp_path / "0.monitor.csv").write_text(f"{COMMENT}r,l,t\n{FIRST_JOB}{between}{SECOND_JOB}")
    tables = load_runs(tmp_path)
    assert tables.summary.loc[0, ["score", "final_score", "steps"]].tolist() == [200, 200, 24_000]
    assert tables.progress.eprew.is_monotonic_increasing and tables.progress.total_secs.is_monotonic_increasing
    assert "clock falls" in tables.summary.notes[0]


@pytest.mark.parametrize(
    "start",
    ["", "r,l,t\n", COMMENT, f"{COMMENT}r,l,t", f"{COMMENT.strip()}r,l,t\n", '#{"t_start": 17\nr,l,t\n'],
    ids=["headerless", "no comment", "no columns", "joined row", "joined header", "cut comment"],
)
def test_the_rows_below_a_flawed_header_are_read(tmp_path, start):
    (tmp_path / "0.monitor.csv").write_text(start + FIRST_JOB)
    assert [(row["steps"], row["score"]) for row in stats(tmp_path)] == [(4000, 20)]
    write_monitor(tmp_path / "1.monitor.csv", [(7, 7, 1.5)], start=1700000000)
    assert load_runs(tmp_path).episodes.score.tolist() == [20, 7] + [20] * 199


def test_a_spreadsheets_error_cell_is_no_comment_and_its_empty_row_no_episode(tmp_path):
    (tmp_path / "0.monitor.csv").write_text(f"{COMMENT}r,l,t\n#N/A,100,1\n,,\n5,10,2\n")
    assert [(row["steps"], row["score"]) for row in stats(tmp_path)] == [(110, 5)]


def test_a_file_whose_columns_are_unknown_is_left_out_and_marked(tmp_path):
    (write_monitor(tmp_path / "0.monitor.csv") / "1.monitor.csv").write_text("#{}\nscore,length\n1,2\n")
    assert [row["steps"] for row in stats(tmp_path)] == [400]
    result = command("stats", tmp_path, "--by-method")
    assert "file left out" in result.out and "1.monitor.csv has no column r" in result.err


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("0.monitor.csv", "#{}\nr;l;t\n1;2;3\n", "has the columns r, l and t"),
        ("1.monitor.csv", "#{}\nr,l,t\n1,5,2,3\n", "has 4 cells, but the header has 3"),
        ("1.monitor.csv", "#{}\r\nr,l,t\r\n1,2,3\r\nhigh,2,3\r\n", "line 4 of"),
        ("1.monitor.csv", "#{}\nr,l,t\n1,-2,3\n", "a negative length"),
        ("1.monitor.csv", '#{"env_id": "Other-v0"}\nr,l,t\n1,2,3\n', "several envs"),
        ("monitor.toml", 'lengths = "ticks"', "lengths cannot be 'ticks'"),
    ],
)
def test_a_damaged_peer_is_named(tmp_path, name, content, cause):
    (write_monitor(tmp_path / "0.monitor.csv") / name).write_text(content)
    result = command("stats", tmp_path)
    assert (result.status, cause in result.err) == (2, True), result.err


@pytest.mark.parametrize("name", ["config.toml", "run.json"])
def test_our_run_that_lost_a_file_is_not_taken_for_a_peer(tmp_path, name):
    write_monitor(make_run(tmp_path / "run").monitor)
    (tmp_path / "run" / name).unlink()
    result = command("stats", tmp_path)
    assert (result.status, f"lacks {name}" in result.err) == (2, True), result.err
