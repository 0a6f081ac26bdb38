"""Small datasets, played by rules rather than agents."""

import gymnasium
import numpy as np

from ppo_db.datasets.writing import RawEpisode, episode_buffer, metadata, storage_factory


def dataset(out, env, act=None, episodes=6, steps=12, edit=lambda episode: episode):
    """`act` takes an observation; by default actions are random."""
    env = gymnasium.make(env) if isinstance(env, str) else env
    env.action_space.seed(0)

    def play(seed):
        seen, actions, rewards, terminated = [env.reset(seed=seed)[0]], [], [], False
        while not terminated and len(actions) < steps:
            actions.append(act(seen[-1]) if act else env.action_space.sample())
            observation, reward, terminated, *_ = env.step(actions[-1])
            seen.append(observation)
            rewards.append(reward)
        return edit(RawEpisode(seed, seen, actions, rewards, terminated))

    out.mkdir(exist_ok=True)
    storage = storage_factory(out, env)()  # In this process, which is quicker than `write_dataset`.
    storage.update_metadata(metadata(out, "A test's"))
    storage.update_episodes([episode_buffer(env, play(seed)) for seed in range(episodes)])
    return out


def follow_the_cue(observation):
    return int(observation[0] > 0)


def without_actions(episode):
    return episode._replace(actions=[np.nan * action for action in episode.actions])
