"""Agents that have left a team: when they count as gone, what their absence must not reach, and their own scores."""

import numpy as np
import pytest

import ppo_db
from ppo_db.compute.communicator import Communicator
from ppo_db.learners.composite.team import TeamOptimizer
from ppo_db.learners.composite.team_play import Group
from ppo_db_envs import InProcessVecEnv, JointEnv
from ppo_db_envs.survey import Survey
from ppo_db_rollouts.frame_store import FrameStore
from tests.composite.teams import Cues
from tests.support import TINY_CARTPOLE, read_rows

TEAM = TINY_CARTPOLE | {"algo": "ippo", "nsteps_per_seg": 10, "hidden": "8", "nepochs": 1, "nminibatches": 1}
CUES = TEAM | {"env": "tests.composite.teams:Cues", "eager": True}


class Lingering(Cues):
    """Keeps every agent in `agents`, wants an action from each, and pays `same` 1 and `other` −1 for ever."""

    def step(self, actions):
        assert actions.keys() == {"same", "other"}
        self.count += 1
        over = {"same": self.count >= 5, "other": self.count == 2}
        flags = over, dict.fromkeys(over, False)
        return self.observe(), {"same": 1, "other": -1}, *(flags if self.leaving == "terminated" else flags[::-1]), {}


@pytest.mark.parametrize("leaving", ["terminated", "truncated"])
def test_an_agent_that_stays_in_agents_has_left_all_the_same(leaving):
    with InProcessVecEnv(lambda: JointEnv(Lingering(leaving=leaving)), 1) as envs:
        envs.reset([0])
        presence = []
        for _ in range(5):
            presence.append(envs.observations[0, -2:].tolist())
            step = envs.step(np.zeros((1, 2), int))
    assert presence == [[1, 1]] * 2 + [[1, 0]] * 3
    assert (step.terminated[0], step.truncated[0]) == (leaving == "terminated", leaving == "truncated")
    assert [(one.length, one.score, dict(one.agent_scores)) for one in step.episodes] == [
        (5, 1.5, {"same": 5, "other": -2})
    ]


def test_each_agent_has_a_column_for_its_own_score(tmp_path):
    run = ppo_db.train(tmp_path, **CUES | {"env": f"{__name__}:Lingering"}, num_timesteps=20).folder
    row, episode = read_rows(run / "progress.csv")[0], read_rows(run / "monitor.csv")[0]
    assert [float(row[name]) for name in ("eplen", "eprew", "eprew_of_same", "eprew_of_other")] == [5, 1.5, 5, -2]
    assert (float(episode["r_of_same"]), float(episode["r_of_other"])) == (5, -2)


def test_the_input_scaling_is_measured_while_an_agent_is_present():
    mean, variance = Survey(lambda: JointEnv(Cues())).run(steps=19, seed=0)
    # The second number of each agent counts the steps: 0 to 4 for `same`, and 0 to 1 for `other`.
    assert mean[[1, 3]].tolist() == [2, 0.5] and variance[[1, 3]].tolist() == [2, 0.25]


def test_a_count_holds_only_the_steps_that_were_played():
    config = ppo_db.configure(**CUES, bonus="count")
    with ppo_db.make_envs(config) as envs:
        TeamOptimizer(agent := ppo_db.Agent(config, envs.spec), envs, Communicator(), lambda _: None).step()
    assert agent.parts[0].scorers["bonus"].memories.lifelong["counts"].sum() == 2 * 2 * (5 + 2)


def test_the_warm_up_of_a_bonus_sees_only_agents_that_are_present():
    config = ppo_db.configure(**CUES, bonus="rnd", warmup_steps=5, share_weights=False)
    with ppo_db.make_envs(config) as envs:
        TeamOptimizer(agent := ppo_db.Agent(config, envs.spec), envs, Communicator(), lambda _: None).start()
    (samples,) = (value for name, value in agent.parts[1].bonus.get_state().items() if name.endswith("samples"))
    assert samples == pytest.approx(2 * 2, abs=0.001)


@pytest.mark.parametrize(
    "bonus",
    [
        *("db-episodic", "ngu", "re3"),
        *(pytest.param(name, marks=pytest.mark.exhaustive) for name in ("count", "deir", "e3b", "noveld", "ride")),
    ],
)
def test_what_an_absent_agent_shows_changes_no_bonus_and_no_memory(bonus):
    config = ppo_db.configure(**CUES, bonus=bonus)
    with ppo_db.make_envs(config) as envs:
        agent = ppo_db.Agent(config, envs.spec)
        envs.watch(["team outcomes"])
        envs.reset([0, 1])
        team = ppo_db.Rollout(envs, agent.actor, 10).collect(np.random.default_rng(0))
    part, own = agent.parts[0], Group(agent.policy, 0).trajectory(team)
    results = []
    for filler in (0.0, 3.0):
        seen, finals = own.store.stacked(own.store.index), own.final_observations.copy()
        seen[:, :-1][~own.valid], finals[~own.valid[own.ends]] = filler, filler
        steps = own.steps()._replace(store=FrameStore.of(part.spec.observation, seen), final_observations=finals)
        memories = part.memories_for_playing()
        results.append((part.score_steps(steps, memories), memories["bonus"].lifelong))
    np.testing.assert_equal(*results)
    assert results[0][0][own.valid].any() and not results[0][0][~own.valid].any()
