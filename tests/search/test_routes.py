"""What the other commands do with a search: they take its routes, and refuse to play a policy that it lacks."""

import dataclasses
import json
import random
import shutil

import gymnasium
import minari
import numpy as np
import pytest
from gymnasium import spaces

import ppo_db
from ppo_db.cli.main import main
from ppo_db.playback import formats
from ppo_db.playback.recording import record_script
from ppo_db.playback.scripts import find_script
from ppo_db.storage.archive import read_archive, write_archive
from ppo_db.storage.folder import RunFolder
from ppo_db.storage.kept_episodes import Milestone, episodes_of, find_episode, named_routes
from ppo_db.storage.route import StoredRoute
from ppo_db.storage.start_states import StartState, find_start
from ppo_db_envs import AtariEnv
from tests.support import TINY_ATARI, TINY_CARTPOLE, flags, read_rows

TINY_SEARCH = {"algo": "explore", "update_steps": 300, "num_timesteps": 600, "envs_per_process": 4, "workers": 0}
GAME, LOTTERY = "PrivateEye", "tests.search.test_routes:Lottery-v0"


class Lottery(gymnasium.Env):
    """Its score depends on the reset's seed, and on every generator that an env may draw from."""

    def __init__(self):
        self.observation_space = spaces.Dict({"step": spaces.Discrete(13), "luck": spaces.Box(0, 1, (1,))})
        self.action_space, self.prizes = spaces.Discrete(3, start=5), spaces.Box(0, 1, ())

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.set_state((0, self.np_random.random()))
        return self._seen()

    def step(self, action):
        self.steps += 1
        reward = action * self.luck + self.np_random.random() + np.random.rand() + random.random()  # noqa: NPY002
        observation, info = self._seen()
        return observation, reward + float(self.prizes.sample()), self.steps == 12, False, info

    def get_state(self):
        return self.steps, self.luck

    def set_state(self, state):
        self.steps, self.luck = state

    def _seen(self):
        return {"step": self.steps, "luck": np.float32([self.luck])}, {}


if "Lottery-v0" not in gymnasium.registry:  # Pytest and ppo-db may import this file under two names.
    gymnasium.register("Lottery-v0", Lottery)


@pytest.fixture(scope="module")
def search(tmp_path_factory):
    """Under noise, a route's last frame cannot be drawn again."""
    settings = TINY_SEARCH | {"env": GAME, "box_noise": True, "num_timesteps": 900, "eager": True}
    return ppo_db.train(tmp_path_factory.mktemp("study") / "search", **settings, quiet=True).folder


@pytest.fixture(scope="module")
def lottery(tmp_path_factory):
    return ppo_db.train(tmp_path_factory.mktemp("lottery"), **TINY_SEARCH, env=LOTTERY, bonus="none", quiet=True).folder


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs a command, and returns all that it printed. A video's file stays empty, since encoding is slow."""
    monkeypatch.setattr(formats, "encode", lambda path, pictures, *_: (next(pictures), path.touch()))

    def run(*words, status=0):
        assert main(list(map(str, words))) == status
        return "".join(capsys.readouterr())

    return run


def best_of(run):
    last = read_rows(run / "progress.csv")[-1]
    return float(last["best_score"]), int(last["best_route_steps"])


def latest_room(search):
    rooms = {name: route for name, route in episodes_of(search)[1].items() if name.startswith("room-")}
    return max(rooms.items(), key=lambda pair: pair[1].steps)


def episodes_in(dataset):
    return list(minari.MinariDataset(dataset / "data").iterate_episodes())


def test_episodes_lists_routes(search, lottery, command):
    for run in (search, lottery):
        text, routes = command("episodes", run), json.loads(command("episodes", run, "--json"))
        assert text.split()[0] == "route" and "not a policy's" in text
        assert not any(word in text for word in ("latest", "+", "@"))
        assert [(one["score"], one["steps"]) for one in routes if "best" in one["names"]] == [best_of(run)]
    assert "has no episode 'latest'" in command("video", search, "--episode", "latest", status=2)


def test_the_best_route_is_a_record_and_a_later_route_replaces_an_earlier(search):
    def route(number, score, name):
        kept = find_episode(search, "best")
        changes = {"number": number, "milestones": [Milestone(name, 0, 1)], "tape": kept.tape._replace(score=score)}
        return dataclasses.replace(kept, **changes)

    routes = [route(1, 9, "room-1"), route(2, 5, "record"), route(3, 5, "record"), route(4, 0, "room-1")]
    assert {name: one.number for name, one in named_routes(routes).items()} == {"best": 3, "room-1": 4}


def test_video_plays_the_best_route_or_a_named_one_with_the_bonus(search, command):
    score, steps = best_of(search)
    assert command("video", search).count(f"video.webm: {steps} steps, score {score:g}.\n") == 1
    assert read_archive(search / "highlights.npz")["frames"][0]["bonus"] > 0
    name, route = latest_room(search)
    assert f"episode-{route.number}.webm: {route.steps} steps" in command("video", search, "--episode", name)


def test_a_route_is_a_start_for_another_search_and_for_an_agent(search, command, tmp_path):
    (name, route), config = latest_room(search), ppo_db.configure(env=GAME)
    start, env = find_start(config, f"{search}:{name}"), AtariEnv(GAME)
    env.restore(start.snapshot)
    assert f"room-{env.ale.getRAM()[92]}" == name and start.address.endswith(f"@{route.steps}")
    assert find_start(config, f"{search}:best").address.endswith(f"@{best_of(search)[1]}")

    onward, agent, at_step = tmp_path / "onward", tmp_path / "agent", f"{search}:best@3"
    settings = TINY_SEARCH | {"env": GAME, "bonus": "none", "num_timesteps": 1, "start_from": f"{search}:{name}"}
    command("explore", *flags(**settings, out=onward))
    assert "began at a stored state" in command("episodes", onward)
    assert np.array_equal(find_episode(onward, "best").tape.start["emulator"], start.snapshot["emulator"])
    assert find_script(onward, "best", False).fault == ""

    settings = TINY_ATARI | {"env": GAME, "algo": "random", "bonus": "none", "num_timesteps": 8, "start_from": at_step}
    command("train", *flags(**settings, out=agent))
    assert StartState.read(RunFolder(agent)).address.endswith("@3")
    assert "not whole games" in command("eval", agent, "--episodes", 1, "--start-from", at_step)
    assert "not a whole game" in command("video", agent, "--start-from", f"{search}:{name}")


def test_record_stores_routes_that_cloning_takes(search, command, tmp_path):
    name, room = latest_room(search)
    command("record", search, "--out", tmp_path / "best")
    (episode,) = episodes_in(tmp_path / "best")
    assert (episode.rewards.sum(), len(episode)) == best_of(search)
    assert np.array_equal(episode.actions, find_episode(search, "best").tape.actions)

    command("record", search, "--episode", name, "--episode", room.number, "--out", tmp_path / "room")
    assert list(map(len, episodes_in(tmp_path / "room"))) == [room.steps]
    cloning = {"algo": "bc", "network": "mlp", "hidden": 4, "batch_size": 4, "num_timesteps": 1, "eval_every": 0}
    text = command("train", *flags(**cloning, env=GAME, demos=tmp_path / "best", out=tmp_path / "clone"))
    assert "recorded on" not in text


@pytest.mark.exhaustive
def test_record_stores_a_kept_game_with_all_its_lives(command, tmp_path):
    settings = TINY_ATARI | {"algo": "random", "bonus": "none", "end_on_life_loss": True, "max_episode_steps": 999}
    run = ppo_db.train(tmp_path / "run", **settings | {"nsteps_per_seg": 200}, num_timesteps=800, quiet=True).folder
    command("record", run, "--episode", "best", "--out", tmp_path / "game")
    (episode,), kept = episodes_in(tmp_path / "game"), find_episode(run, "best")
    assert (episode.rewards.sum(), len(episode), episode.terminations[-1]) == (kept.tape.score, kept.steps, True)


def test_a_route_outside_atari_plays_out_as_in_the_search(lottery, command, tmp_path):
    score, steps = best_of(lottery)
    assert sum(record_script(find_script(lottery, "best", False), None, None, False).rewards) == pytest.approx(score)
    assert f"video.webm: {steps} steps, score {score:g}.\n" in command("video", lottery)

    command("record", lottery, "--out", tmp_path / "route")
    (episode,) = episodes_in(tmp_path / "route")
    assert episode.rewards.sum() == pytest.approx(score)
    assert episode.observations["step"].tolist() == list(range(steps + 1))
    assert np.array_equal(episode.actions, 5 + StoredRoute.read(RunFolder(lottery)).actions)
    assert "keeps only one" in command("video", lottery, "--episode", "room-1", status=2)


def test_a_route_that_no_longer_gives_its_score_is_marked_or_refused(lottery, command, tmp_path):
    changed = shutil.copytree(lottery, tmp_path / "changed")
    write_archive(changed / "route.npz", read_archive(changed / "route.npz") | {"seed": 1})
    assert "not the game that was played" in command("video", changed, "--overwrite")
    assert "env may have changed" in command("record", changed, "--out", tmp_path / "route", status=2)
    (changed / "route.npz").unlink()
    assert "has no route yet" in command("episodes", changed, status=2)


@pytest.mark.parametrize(
    "words",
    [
        "eval SEARCH",
        "eval SEARCH/..",
        "eval SEARCH/model.npz",
        "video SEARCH/model.npz",
        "video SEARCH --seed 1",
        "video SEARCH --episode best --variant clean",
        "record SEARCH --out NEW --episodes 20",
        "record SEARCH --out NEW --greedy",
        "export SEARCH --out NEW",
        "export SEARCH --out NEW.onnx",
        "audit SEARCH",
        "benchmark --algo explore",
        f"train --env {GAME} --init-from SEARCH --out NEW",
    ],
)
def test_a_command_that_needs_a_policy_refuses_a_search(words, search, command, tmp_path):
    words = [word.replace("SEARCH", str(search)).replace("NEW", str(tmp_path / "new")) for word in words.split()]
    assert "a search" in command(*words, status=2).partition("error:")[2]
    assert not list(tmp_path.iterdir())


def test_eval_of_a_study_leaves_its_searches_out(lottery, command, tmp_path):
    shutil.copytree(lottery, tmp_path / "search")
    ppo_db.train(tmp_path / "random", **TINY_CARTPOLE, algo="random", num_timesteps=32, quiet=True)
    text = command("eval", tmp_path, "--episodes", 1)
    assert "Evaluated 1 run." in text and "search is left out, since it is a search" in text
    assert [path.parent.name for path in tmp_path.glob("*/eval-*.json")] == ["random"]


def test_the_agent_of_a_search_scores_steps_but_does_not_act(search):
    agent, observation = ppo_db.load_agent(search), AtariEnv(GAME).reset(seed=0)[0]
    assert agent.score(observation[None], [0], observation[None])[0] > 0
    for play in (
        lambda: ppo_db.evaluate(agent, 1, max_steps=1),
        lambda: agent.predict(observation, deterministic=True),
        lambda: agent.act(observation[None], np.random.default_rng(0)),
        lambda: agent.logits(observation[None]),
    ):
        with pytest.raises(ppo_db.UsageError, match="trains no policy"):
            play()
