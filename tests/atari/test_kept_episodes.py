"""Tapes, the episodes that a run keeps, and start states."""

import dataclasses
import json
import shutil

import numpy as np
import pytest

import ppo_db
from ppo_db.compute.communicator import Communicator
from ppo_db.jobs import keeping
from ppo_db.playback.recording import record_script
from ppo_db.playback.scripts import find_script
from ppo_db.storage.folder import RunFolder
from ppo_db.storage.kept_episodes import find_episode, read_kept_episodes
from ppo_db.storage.start_states import find_start
from ppo_db_envs import AtariEnv, AtariOptions, InProcessVecEnv
from ppo_db_envs.atari.games import single_player_games
from ppo_db_envs.atari.replaying import TapePlayer, replay
from ppo_db_rollouts import Rollout
from ppo_db_rollouts.actor import UniformActor
from ppo_db_rollouts.replay import Replay
from tests.analysis.synthetic import command
from tests.atari.games import RANDOM_PLAY
from tests.support import MPIEXEC, PPO_DB, TINY_ATARI, assert_same_run, flags, read_rows, rewound, run

NOISY = RANDOM_PLAY | {
    "sticky": True,
    "box_noise": True,
    "nsteps_per_seg": 64,
    "checkpoint_every": 2,
    "save_rollouts": 1,
}
USUAL_ROMS = ("breakout", "qbert", "freeway")


def kept(folder):
    return read_kept_episodes(RunFolder(folder))[0]


def last_observation(tape):
    env = TapePlayer(tape)
    env.reset()
    for action in tape.actions:
        if env.game_continues:
            env.reset()
        observation = env.step(action)[0]
    return observation


def assert_replays_what_was_played(folder, ranks=1):
    """Compares each ended game with monitor.csv, and its last observation with the one that training saw."""
    rollouts, episodes = ppo_db.load_rollouts(folder), [episode for episode in kept(folder) if episode.has_ended]
    logged = {(int(row["step"]), float(row["r"]), int(row["l"])) for row in read_rows(folder / "monitor.csv")}
    for episode in episodes:
        rank, env = divmod(episode.number % (2 * ranks), 2)
        update, time = divmod(episode.ended_at // (2 * ranks) - 1, NOISY["nsteps_per_seg"])
        seen = rollouts[update * ranks + rank].next_observations[env, time]
        np.testing.assert_array_equal(last_observation(episode.tape), seen)
        assert (episode.ended_at, replay(episode.tape).score, episode.steps) in logged
    return episodes


@pytest.fixture(scope="module")
def breakout(tmp_path_factory):
    return ppo_db.train(tmp_path_factory.mktemp("breakout"), **NOISY, num_timesteps=2048, quiet=True).folder


@pytest.mark.parametrize(
    "rom",
    [
        pytest.param(game.rom, marks=() if game.rom in USUAL_ROMS else pytest.mark.exhaustive)
        for game in single_player_games()
        if game.rom != "tic_tac_toe_3d"
    ],
)
def test_first_later_and_restored_games_replay(rom):
    options = AtariOptions(sticky=True, noop_max=3, end_on_life_loss=True, fire_at_reset=True)
    env, rng = AtariEnv(rom, options), np.random.default_rng(0)
    for begin in (lambda: env.reset(seed=0), env.reset, lambda: env.restore(env.snapshot())):
        env.abandon_game()
        begin()
        for action in rng.integers(env.action_space.n, size=30):
            if env.game_continues:
                env.reset()
            observation = env.step(action)[0]
        np.testing.assert_array_equal(last_observation(env.tape()), observation)


def test_a_run_keeps_its_records_its_first_reward_and_its_latest_game(breakout):
    games = [(float(row["r"]), int(row["l"])) for row in read_rows(breakout / "monitor.csv")]
    records = [game for index, game in enumerate(games) if all(game[0] > other for other, _ in games[:index])]
    episodes = assert_replays_what_was_played(breakout)
    assert [(one.tape.score, one.steps) for one in episodes if "record" in [m.name for m in one.milestones]] == records
    assert [(one.tape.score, one.steps) for one in (find_episode(breakout, name) for name in ("best", "latest"))] == [
        records[-1],
        games[-1],
    ]

    first = find_episode(breakout, "first-reward")
    (milestone,) = (one for one in first.milestones if one.name == "first-reward")
    assert first.has_ended and milestone.run_step == int(read_rows(breakout / "progress.csv")[-1]["first_reward_step"])
    rewards = record_script(find_script(breakout, "first-reward", False), None, None).rewards
    assert np.flatnonzero(rewards)[0] + 1 == milestone.step
    assert max(path.stat().st_size for path in (breakout / "episodes").iterdir()) < 10_000


def test_a_resumed_run_keeps_the_same_games(breakout, tmp_path):
    ppo_db.train(tmp_path, **NOISY, num_timesteps=640, quiet=True)
    ppo_db.train(tmp_path, resume=True, num_timesteps=2048, workers=2, quiet=True)
    assert_same_run(breakout, tmp_path)
    np.testing.assert_equal(*([dataclasses.astuple(one) for one in kept(folder)] for folder in (breakout, tmp_path)))


def test_a_game_that_ended_after_the_last_checkpoint_is_not_lost(breakout, tmp_path):
    broken = rewound(breakout, tmp_path / "broken")
    ppo_db.train(broken, resume=True, num_timesteps=1920, quiet=True)
    assert [one.number for one in kept(broken)] == [one.number for one in kept(breakout)]


def test_another_game_under_a_kept_games_number_does_not_replace_it(breakout, tmp_path):
    """A resume that is not exact plays other games from the same steps."""
    other = shutil.copytree(breakout / "episodes", tmp_path / "episodes").parent
    best = find_episode(breakout, "best")
    stranger = dataclasses.replace(
        best, tape=best.tape._replace(executed=best.tape.executed[::-1], score=best.tape.score + 1)
    )
    keeper = keeping.EpisodeKeeper(RunFolder(other), None, Communicator())
    keeper._merge(stranger)
    assert [keeper._kept[best.number + offset].tape.score for offset in (10**12, 0)] == [
        best.tape.score,
        best.tape.score + 1,
    ]


def test_two_ranks_keep_their_games(tmp_path):
    arguments = flags(**NOISY, num_timesteps=1536, out=tmp_path)
    assert run(*MPIEXEC, "-n", 2, *PPO_DB, "train", *arguments).returncode == 0
    episodes = assert_replays_what_was_played(tmp_path, ranks=2)
    assert {episode.number % 4 // 2 for episode in episodes} == {0, 1}
    assert find_episode(tmp_path, "best").tape.score == float(read_rows(tmp_path / "progress.csv")[-1]["best_ext_ret"])


def test_only_the_highest_records_stay(breakout, monkeypatch):
    monkeypatch.setattr(keeping, "MOST_RECORDS", 2)
    best = find_episode(breakout, "best")
    milestones = [one for one in best.milestones if one.name == "record"]
    games = [
        dataclasses.replace(best, number=n, ended_at=n, milestones=milestones, tape=best.tape._replace(score=n))
        for n in range(5)
    ]
    assert sorted(keeping._worth_keeping(games)) == [3, 4]


def test_a_room_is_kept_before_its_game_ends(tmp_path):
    ppo_db.train(tmp_path, **RANDOM_PLAY, env="PrivateEye", nsteps_per_seg=150, num_timesteps=600, quiet=True)
    listed = json.loads(command("episodes", tmp_path, "--json").out)
    rooms = [name for entry in listed for name in entry["names"] if name.startswith("room-")]
    assert len(rooms) == int(read_rows(tmp_path / "progress.csv")[-1]["rooms_seen"]) > 1
    assert not any(entry["has_ended"] for entry in listed) and "+ marks a game" in command("episodes", tmp_path).out
    for name in rooms:
        env = AtariEnv("PrivateEye")
        env.restore(find_start(ppo_db.configure(env="PrivateEye"), f"{tmp_path}:{name}").snapshot)
        assert f"room-{env.ale.getRAM()[92]}" == name
        assert RunFolder(tmp_path).room(int(name[5:])).exists()


def test_a_video_of_a_kept_episode_shows_its_bonus(tmp_path):
    ppo_db.train(tmp_path, **TINY_ATARI, bonus="random-features", num_timesteps=16, quiet=True)
    episode, agent = find_episode(tmp_path, "latest"), ppo_db.load_agent(tmp_path)
    recording, env = record_script(find_script(tmp_path, "latest", False), agent, 100), TapePlayer(episode.tape)
    before, after = env.reset()[0], env.step(episode.tape.actions[0])[0]
    assert recording.bonuses[0] == pytest.approx(
        agent.score(before[None], episode.tape.actions[:1], after[None])[0], rel=1e-4
    )
    assert len(recording.bonuses) == 7 and np.ptp(recording.screen(0), axis=-1).any()  # It is in colour.
    assert f"video-episode-{episode.number}.webm: 7 steps" in command("video", tmp_path, "--episode", "latest").out


def edited(breakout, copy, **changes):
    shutil.copytree(breakout, copy, ignore=shutil.ignore_patterns("rollouts", "checkpoints"))
    best = find_episode(copy, "best")
    dataclasses.replace(best, tape=best.tape._replace(**changes)).write(RunFolder(copy).episode(best.number))
    return copy


def test_a_replay_that_misses_its_score_says_so(breakout, tmp_path):
    copy = edited(breakout, tmp_path / "copy", score=99.0)
    assert "and not the recorded 99" in command("video", copy, "--episode", "best", "--steps", 2).out
    result = command("eval", breakout, "--start-from", f"{copy}:best@5")
    assert (result.status, "and not the recorded 99" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("address", "settings", "cause"),
    [
        ("{run}", {}, "Give RUN:EPISODE@STEP"),
        ("{run}/absent:best@1", {}, "is not a ppo-db run"),
        ("{run}:bets@1", {}, "has no episode 'bets'. Did you mean best"),
        ("{run}:99999@1", {}, "has no episode '99999'. ppo-db episodes"),
        ("{run}:best", {}, "needs a step"),
        ("{run}:best@9999", {}, "step 9,999 is past the end"),
        ("{run}:best@{last}", {}, "the game is over"),
        ("{run}:best@1", {"env": "Pong"}, "is a state of Breakout, not of Pong"),
        ("{run}:best@1", {"mode": 4}, "was played with mode 0, not 4"),
        ("{run}:best@1", {"difficulty": 1}, "was played with difficulty 0, not 1"),
        ("{run}:best@1", {"env": "CartPole-v1"}, "applies only to Atari"),
    ],
)
def test_a_bad_start_is_refused(breakout, tmp_path, address, settings, cause):
    address = address.format(run=breakout, last=find_episode(breakout, "best").steps)
    result = command("train", "--out", tmp_path / "new", "--start-from", address, *flags(**settings, max_time=1))
    assert (result.status, cause in result.err, (tmp_path / "new").exists()) == (2, True, False), result.err


def test_a_state_of_another_emulator_is_refused(breakout, tmp_path):
    copy = edited(breakout, tmp_path / "copy", emulator_version="0.8.1")
    for arguments in (["--episode", "best"], ["--start-from", f"{copy}:best@1"]):
        result = command("video", copy, *arguments)
        assert (result.status, "played with ale-py 0.8.1" in result.err) == (2, True)


@pytest.mark.parametrize("padding", ["repeat", "zeros"])
def test_training_sees_the_frames_that_the_actor_saw(breakout, padding):
    config = ppo_db.configure(stack_padding=padding, box_noise=True)
    start = find_start(config, f"{breakout}:best@30").snapshot
    options = AtariOptions(sticky=True, box_noise=True, stack_padding=padding, max_episode_steps=3)
    seen = []

    class Watcher(UniformActor):
        def decide(self, observations, memory, noise):
            seen.append(observations.copy())
            return super().decide(observations, memory, noise)

    with InProcessVecEnv(lambda: AtariEnv("Breakout", options, start=start), 2) as envs:
        envs.reset([0, 1])
        rollout, stored = (
            Rollout(envs, Watcher(envs.spec.action, value_heads=0), 8),
            Replay(envs.spec.observation, 2, 16),
        )
        for _ in range(2):
            trajectory = rollout.collect(np.random.default_rng(0))
            np.testing.assert_array_equal([trajectory.store.observations(time) for time in range(8)], seen[-8:])
            stored.add(trajectory)
    np.testing.assert_array_equal(seen[3][0], np.moveaxis(start["frames"], 0, -1))
    assert len({frame.tobytes() for frame in start["frames"]}) == 4 and (seen[1][0] != seen[1][1]).any()
    reloaded = Replay(stored.spec, 2, 16)
    reloaded.append(stored.stretch(0, 16))
    sampled = reloaded.newest(16).store.observations(0).reshape(2, 16, 84, 84, 4)
    np.testing.assert_array_equal(sampled.swapaxes(0, 1), seen)


def test_a_run_from_a_stored_state(breakout, tmp_path):
    source, folder = shutil.copytree(breakout, tmp_path / "runs/source"), tmp_path / "runs/late"
    address = f"{source}:{find_episode(source, 'best').number}@40"
    settings = TINY_ATARI | {
        "bonus": "none",
        "sticky": True,
        "box_noise": True,
        "save_rollouts": 1,
        "checkpoint_every": 1,
    }
    ppo_db.train(folder, **settings, start_from=f"{source}:best@40", num_timesteps=24, quiet=True)
    rollout = ppo_db.load_rollouts(folder)[1]
    env = TapePlayer(find_episode(source, "best").tape)
    env.reset()
    there = [env.step(action)[0] for action in env._tape.actions[:40]][-1]
    np.testing.assert_array_equal(rollout.observations[rollout.starts], [there, there])

    table = command("stats", tmp_path / "runs", "--by-method", "--json").out
    assert {row["game"]: "not whole games" in row["notes"] for row in json.loads(table) if row["game"]} == {
        "Breakout": False,
        f"Breakout from {address}": True,
    }
    partial = json.loads(command("eval", folder, "--episodes", 1, "--start-from", f"{source}:best@40", "--json").out)
    assert (partial["start_from"], partial["human_normalised"]) == (address, None)
    assert "starts from a stored state" in partial["protocol_sentence"] and partial["protocol"] == "custom"
    assert json.loads(command("eval", folder, "--episodes", 1, "--json").out)["start_from"] is None
    assert "not a whole game" in command("video", folder, "--start-from", f"{source}:best@40", "--steps", 2).out

    shutil.rmtree(source)  # The run has its own copy of the state.
    broken = rewound(folder, tmp_path / "broken")
    ppo_db.train(broken, resume=True, quiet=True)
    assert_same_run(folder, broken)
    latest = find_episode(broken, "latest").tape
    assert not latest.is_whole_game and replay(latest).last_frame == latest.last_frame
