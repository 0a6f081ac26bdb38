"""Plays episodes without noise once, and computes their bonuses several times, each with newly drawn noise."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ppo_db.compute.seeds import env_seeds, generator
from ppo_db_envs.atari.env import FRAME_STACK, AtariEnv
from ppo_db_envs.atari.options import AtariOptions
from ppo_db_envs.atari.players import player_position
from ppo_db_envs.infos import Info, chosen, tabulated
from ppo_db_envs.spec import ObservationSpec
from ppo_db_rollouts.frame_store import FrameStore

Measure = Callable[[FrameStore, np.ndarray, dict[str, np.ndarray]], dict[str, np.ndarray]]
"""Computes named values [1, T, ...], such as the bonus, from an episode's observations, actions [1, T] and infos."""


class CleanEpisode(NamedTuple):
    screens: np.ndarray  # [T + 1, 210, 160, 3]
    actions: np.ndarray  # [T]
    infos: list[Info]
    positions: np.ndarray  # [T, 0 to 2], the player's before each step


class Scores(NamedTuple):
    clean: np.ndarray  # [T, ...]
    noisy: np.ndarray  # [draws, T, ...]


def play_clean(game: str, episodes: int, steps: int, seed: int, **rules: Any) -> list[CleanEpisode]:
    """Plays with uniformly random actions, which favour none of the runs. Each episode is cut after `steps` steps.

    `rules` are more `AtariOptions`, such as the game's mode.
    """
    env, rng = AtariEnv(game, AtariOptions(max_episode_steps=steps, **rules)), generator(seed, "audit actions")
    played = []
    for env_seed in env_seeds(seed, "audit envs", episodes):
        env.reset(seed=env_seed)
        screens, actions, infos, positions, ended = [env.screen], [], [], [], False
        while not ended:
            positions.append(player_position(env.game.rom, env.ale.getRAM().tobytes()))
            actions.append(int(rng.integers(env.action_space.n)))
            _, _, terminated, truncated, info = env.step(actions[-1])
            ended = terminated or truncated
            infos.append(chosen(info, ("room", "position", "lives", "died", "dying")))
            screens.append(env.screen)
        played.append(CleanEpisode(np.stack(screens), np.array(actions), infos, np.array(positions)))
    return played


def measure_draws(
    measure: Measure,
    options: AtariOptions,
    episodes: list[CleanEpisode],
    noise: str,
    draws: int,
    seed: int,
    padded: bool = True,
) -> dict[str, list[Scores]]:
    """Measures each episode once without noise and `draws` times with it. Every run gets the same noise.

    `options` says how the run turns screens into observations. With `padded`, all episodes get the same length, so
    that one traced graph serves them all. A bonus with memory cannot use that, since it would remember the padding.
    """
    clean, noisy = with_noise(options, None), with_noise(options, noise)
    longest = max(len(episode.actions) for episode in episodes)

    def measured(episode: CleanEpisode, shown: AtariOptions, rng: np.random.Generator) -> dict[str, np.ndarray]:
        steps = len(episode.actions)
        length = longest if padded else steps
        store = _stacked(np.stack([shown.frame(screen, rng) for screen in episode.screens]), shown, length)
        infos = tabulated([episode.infos + episode.infos[-1:] * (length - steps)])
        values = measure(store, np.pad(episode.actions, (0, length - steps))[None], infos)
        return {name: value[0, :steps].astype(np.float64) for name, value in values.items()}

    results: dict[str, list[Scores]] = {}
    for number, episode in enumerate(episodes):
        rng = generator(seed, "audit noise", number)
        without_noise, *with_it = (measured(episode, shown, rng) for shown in (clean, *[noisy] * draws))
        for name, value in without_noise.items():
            results.setdefault(name, []).append(Scores(value, np.stack([draw[name] for draw in with_it])))
    return results


def with_noise(options: AtariOptions, noise: str | None) -> AtariOptions:
    return dataclasses.replace(options, pixel_noise=noise == "pixel", box_noise=noise == "box")


def _stacked(frames: np.ndarray, options: AtariOptions, steps: int) -> FrameStore:
    """Stacks an episode's frames as training does, and pads the episode with blank frames to `steps` steps."""
    padded = np.pad(frames[..., None], [(1, steps + 1 - len(frames)), (0, 0), (0, 0), (0, 0)])  # Frame 0 is blank.
    index = np.arange(1, steps + 2, dtype=np.int32)[:, None] + np.arange(1 - FRAME_STACK, 1, dtype=np.int32)
    spec = ObservationSpec((*frames.shape[1:], FRAME_STACK), frame_stack=FRAME_STACK)
    return FrameStore(spec, padded, np.maximum(index, int(options.stack_padding == "repeat"))[None])
