"""The settings of a run, with their defaults on Atari. Flags, help and config files all come from here.

A stored config that lacks a setting gets the default given here, so a new setting's default must be the behaviour
from before it. What new runs get instead belongs in `defaults.py`.
"""

from typing import Any, Literal

from pydantic import Field

from ppo_db.config.algorithm_kinds import ON_POLICY_NAMES, Algorithm
from ppo_db.config.algorithms import ALGORITHMS, find_algorithm
from ppo_db.config.fields import (
    Count,
    Fraction,
    Keywords,
    Names,
    Number,
    Positive,
    Seconds,
    Settings,
    Sizes,
    Texts,
    Weight,
    Whole,
)
from ppo_db.config.names import OURS, RESERVED_SETTINGS, is_plug_in, joined
from ppo_db.config.on_policy_settings import NaturalGradientSettings, PpoSettings


class EnvSettings(Settings):
    """Env"""

    env: str = "BreakoutNoFrameskip-v4"
    """An Atari game, a Gymnasium id, or module:Id."""
    env_kind: Literal["atari", "gymnasium", "factory"] = "atari"
    """Follows from --env."""
    env_kwargs: Keywords = Field(default_factory=dict)
    """Keyword arguments of a Gymnasium env, as a JSON object."""
    max_episode_steps: Whole = 4500
    """Cut an episode after this many steps. Outside Atari, 0 keeps the env's own limit."""
    wrapper: Texts = ()
    """A wrapper, as Name(argument=1) for one of Gymnasium's, or as module:Class. Repeat it, innermost first."""


class AtariSettings(Settings):
    """Atari"""

    sticky: bool = False
    """Repeat the previous action in a quarter of the frames, and start without no-ops."""
    pixel_noise: bool = False
    """Fill everything black with noise."""
    box_noise: bool = False
    """Add 3 to 12 boxes of noise."""
    noop_max: Whole = 30
    """Start each game with 1 to this many no-op frames."""
    resize: Literal["triangle", "area"] = "triangle"
    """The filter that shrinks frames: the original's, or OpenCV's."""
    stack_padding: Literal["repeat", "zeros"] = "repeat"
    """What fills the frame stack at a reset."""
    fire_at_reset: bool = False
    """Press FIRE when an episode starts."""
    end_on_life_loss: bool = False
    """End a training episode at a lost life. Logged scores stay whole games."""
    full_action_space: bool = False
    """Offer all 18 actions, not only those that the game uses."""
    mode: Whole | None = None
    """The game's mode, as its select switch sets it. Unset: the usual one."""
    difficulty: Whole | None = None
    """The position of the console's difficulty switches. Unset: the usual one."""


class RolloutSettings(Settings):
    """Rollout"""

    envs_per_process: Count = 128
    """Envs of each rank."""
    total_envs: Whole = 0
    """Divide this many envs among the ranks instead."""
    nsteps_per_seg: Count = 128
    """Steps per segment. An off-policy algorithm trains after each segment, which makes a round."""
    nsegs_per_env: Count = 1
    """Segments that each env plays per update."""
    nlumps: Count = 1
    """Groups of envs that step while the policy serves another group."""
    workers: Whole | None = None
    """Env processes of each rank; 0 steps the envs in the rank itself. Unset: as suits the env and the CPUs."""


class PolicySettings(Settings):
    """Policy"""

    network: str = "cnn"
    """cnn (the original's), nature, rnd (RND's), grid (a small CNN), mlp (two towers), or module:Class."""
    hidden: Sizes = ()
    """Widths of the dense layers, such as 256,256. Unset: the network's usual ones."""
    activation: Literal["usual", "tanh", "relu", "leaky_relu", "elu", "gelu", "silu"] = "usual"
    """Of the policy's hidden layers."""
    network_settings: Keywords = Field(default_factory=dict)
    """The settings of a module:Class network, as a JSON object."""
    recurrent: bool = False
    """Give the policy a GRU (ppo, a2c, a3c, ddpg and td3)."""
    input_scaling: Literal["fixed", "running", "unit", "none"] = "fixed"
    """Standardise observations once from random play, keep doing so, divide by 255, or leave them."""
    scaling_steps: Count = 10_000
    """Random steps from which the input scaling starts."""
    find_images: bool = False
    """Use convolutions on every array of at least 36 × 36, not only on plain uint8 images. On if there is one."""
    scale_actions: bool = False
    """Learn continuous actions as if their bounds were ±1. On in new runs whose bounds are others."""
    init_from: str = ""
    """Start from the weights and input scaling of this run folder."""


class RewardSettings(Settings):
    """Rewards"""

    bonus: str = "db"
    """The exploration bonus: none, module:Class, or a built-in one."""
    episodic: Literal["none", "first-visit", "episodic-count", "e3b", "ngu", "deir"] = "none"
    """Multiply the bonus by this measure of novelty within the episode."""
    episodic_settings: Keywords = Field(default_factory=dict)
    """That factor's own settings, as a JSON object."""
    int_coeff: Number = 1.0
    """Weight of the bonus."""
    ext_coeff: Number = 0.0
    """Weight of the game reward; 1 with --bonus none."""
    standardise_bonus: bool = False
    """Centre and scale the bonus by its running moments before it is weighted, so that one weight suits all."""
    scale_momentum: Fraction = 1.0
    """The weight that a bonus's running scale keeps from one update to the next; 1 never forgets."""
    true_final_observations: bool = False
    """Show the bonus an episode's final observation, not the next one's first. A bonus with memory always sees it."""
    game_reward: Literal["clip", "sign", "raw", "zero"] = "clip"
    """What learning sees of the game reward."""
    norm_rew: bool = True
    """Divide rewards by the spread of the forward filter."""
    reward_bound: Weight = 0.0
    """Clip scaled rewards to ± this; 0 is off."""
    reset_filter: bool = False
    """Restart the forward filter with each episode."""
    use_news: bool = False
    """Cut the game reward's returns at episode ends."""
    bootstrap_timeouts: bool = False
    """With --use_news, value what would have followed a time-out."""
    gamma: Fraction = 0.99
    """Discount."""
    gae_lambda: Fraction = 0.95
    """GAE's λ."""
    two_streams: bool = False
    """Give bonus and game reward a value head each. The bonus's stream ignores episode ends."""
    ext_gamma: Fraction | None = None
    """With --two_streams, the game reward's discount. Unset: --gamma."""
    norm_ext_rew: bool = False
    """With --two_streams, scale the game reward too."""
    hide_unweighted_reward: bool = False
    """With --two_streams and --ext_coeff 0, keep game rewards from the critic too. New runs do."""


class DemonstrationSettings(Settings):
    """Stored episodes"""

    demos: str = ""
    """A Minari dataset's folder or local id, for a learned reward such as gail, or for bc, bail and magail."""


class MeasuringSettings(Settings):
    """Rollout statistics"""

    info_keys: Names = ""
    """Log these values of the env's info, such as a,b, in progress.csv and monitor.csv."""
    coverage_key: str = ""
    """Count the distinct values of this info key so far, in the column coverage."""
    save_rollouts: Whole = 0
    """Store every Nth rollout, for load_rollouts; 0 is off."""


class LearningSettings(Settings):
    """Learning"""

    algo: str = "ppo"
    """The algorithm; random plays uniformly and learns nothing."""
    lr: Positive = 1e-4
    """Adam's learning rate."""
    adam_epsilon: Positive = 1e-8
    """Adam's ε."""
    max_grad_norm: Weight = 0.0
    """Clip the policy's gradients to this norm; 0 is off."""
    anneal_steps: Whole = 0
    """Let learning rate and clip range fall to zero over this many steps; 0 is off."""


class ComputeSettings(Settings):
    """Computing"""

    device: Literal["auto", "cpu", "gpu"] = "auto"
    """auto takes a GPU for images, if there is one. gpu fails without one."""
    precision: Literal["float32", "bfloat16", "auto"] = "float32"
    """Of the large layers. Weights, losses and statistics stay float32."""
    deterministic: bool = True
    """On a GPU, use only deterministic ops, which exact resume needs."""
    tf32: bool = True
    """Let a GPU round float32 products to TensorFloat-32."""
    xla: bool = False
    """Compile the training step with XLA."""
    slice_size: Whole = 0
    """Samples that pass through the networks at once; 0 suits the device."""
    skip_repeats: bool = False
    """On a CPU, compute equal patches of images once, and skip zeros when acting. New runs on images do."""
    fuse_layers: bool = True
    """Join a small layer's product, bias and activation into one op. That is slower, so new runs do not."""
    eager: bool = False
    """Run without graphs, for debugging."""
    profile: bool = False
    """Write a TensorFlow trace of one update into the run folder."""


class RunSettings(Settings):
    """Run"""

    preset: str = ""
    """A named group of settings, which a config file and flags override."""
    seed: Whole = 0
    """Fixes everything random."""
    num_timesteps: Count = 100_000_000
    """Stop at the first update that reaches this many agent steps, over all ranks."""
    max_episodes: Whole = 0
    """Stop after this many episodes; 0 is off."""
    max_time: Seconds = 0.0
    """Save and stop after this long, such as 3600, 90m or 23:50:00; 0 is off."""
    checkpoint_every: Whole = 0
    """Updates between checkpoints; 0 saves every 10 minutes."""
    save_period: bool = False
    """Keep a model every --save_freq steps."""
    save_freq: Count = 10_000_000
    """Steps between kept models."""
    eval_every: Whole = 0
    """Updates between evaluations on separate envs, which keep the best model; 0 is off."""
    eval_episodes: Count = 10
    """Episodes per evaluation."""
    timeout: Seconds = Field(300.0, gt=0)
    """How long a worker or rank may stay silent before the run fails."""
    callback: str = ""
    """module:function, which is called after every update."""
    track: Literal["none", "wandb", "mlflow"] = "none"
    """Also send the rows of progress.csv to this tracker."""
    trust: bool = False
    """Let the folder of --resume or --config run Python code that lies inside it."""
    comments: str = ""
    """Free text, which joins the folder name when there is no --out."""


class IgnoredSettings(Settings):
    """Accepted without effect, as in the original"""

    exp_name: str = ""
    dyn_from_pixels: bool = False
    layernorm: bool = False


GROUPS = (
    RunSettings,
    EnvSettings,
    AtariSettings,
    RolloutSettings,
    PolicySettings,
    RewardSettings,
    DemonstrationSettings,
    MeasuringSettings,
    LearningSettings,
    ComputeSettings,
    IgnoredSettings,
)

ORIGINAL_SPELLINGS = {
    "stickyAtari": "sticky",
    "pixelNoise": "pixel_noise",
    "randomBoxNoise": "box_noise",
    "lambda": "gae_lambda",
}
CHANGEABLE_ON_RESUME = frozenset(
    {
        "num_timesteps",
        "max_episodes",
        "max_time",
        "timeout",
        "workers",
        "profile",
        "trust",
        "callback",
        "track",
        "comments",
        "exp_name",
    }
    | {"checkpoint_every", "save_period", "save_freq", "eval_every", "eval_episodes", "info_keys", "save_rollouts"}
    | {"demos"}  # The dataset may move. Its content is checked.
)
CHANGEABLE_WITH_NOTICE = frozenset(ComputeSettings.model_fields)
"""These change only the rounding, and may be what lets a run go on, as a smaller `slice_size` does."""


class Config(
    IgnoredSettings,
    ComputeSettings,
    NaturalGradientSettings,
    PpoSettings,
    LearningSettings,
    MeasuringSettings,
    DemonstrationSettings,
    RewardSettings,
    PolicySettings,
    RolloutSettings,
    AtariSettings,
    EnvSettings,
    RunSettings,
):
    """All settings of one run. `configure` makes one from a preset, a file and keywords."""

    algo_settings: dict[str, Any] = Field(default_factory=dict)
    """The algorithm's own settings, unless they are fields here, as those of the on-policy algorithms are."""
    bonus_settings: dict[str, Any] = Field(default_factory=dict)

    def flat(self) -> dict[str, Any]:
        """Every setting that has a value, the bonus's among them, as `configure` takes them."""
        return _with_values(joined(self._without_bonus(), self.bonus_settings))

    def stored(self) -> dict[str, Any]:
        """The same, as a run folder keeps them: a reader can tell a plug-in's from ours without importing it."""
        ours = {self.stored_name(name): value for name, value in self._without_bonus().items()}
        return _with_values(ours | self.bonus_settings)

    def stored_name(self, name: str) -> str:
        """How `stored` spells one of ppo-db's settings."""
        return OURS + name if is_plug_in(self.bonus) and name not in RESERVED_SETTINGS else name

    def _without_bonus(self) -> dict[str, Any]:
        values = self.model_dump(include=set(setting_names(self.algo))) | self.algo_settings
        return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}

    @property
    def algorithm(self) -> Algorithm:
        return find_algorithm(self.algo)

    @property
    def learner_settings(self) -> Settings:
        """The algorithm's own settings, in its own class."""
        group = self.algorithm.settings
        return group(**self.model_dump(include=set(group.model_fields)) | self.algo_settings)

    @property
    def rollout_steps(self) -> int:
        return self.nsteps_per_seg * self.nsegs_per_env

    @property
    def shows_final_observations(self) -> bool:
        """To a bonus. An algorithm without that setting always does."""
        return self.true_final_observations or "true_final_observations" in self.algorithm.lacks

    @property
    def value_heads(self) -> int:
        return 2 if self.two_streams else 1

    @property
    def logged_info_keys(self) -> list[str]:
        return self.info_keys.split(",") if self.info_keys else []

    @property
    def watched_info_keys(self) -> list[str]:
        """Those that the statistics need. A bonus may need more."""
        return [*self.logged_info_keys, *filter(None, [self.coverage_key])]

    @property
    def variant(self) -> str:
        """clean, or the variants that are on, the most disruptive first: pixel+sticky."""
        switches = {"pixel": self.pixel_noise, "box": self.box_noise, "sticky": self.sticky}
        return "+".join(name for name, on in switches.items() if on) or "clean"

    def envs_per_rank(self, ranks: int) -> int:
        return self.total_envs // ranks if self.total_envs else self.envs_per_process


SETTING_NAMES = tuple(name for name in Config.model_fields if name not in ("algo_settings", "bonus_settings"))


def setting_names(algo: str) -> list[str]:
    """The settings that a run of this algorithm takes, apart from its bonus's."""
    common = [name for name in SETTING_NAMES if name not in ON_POLICY_NAMES]
    if algo not in ALGORITHMS:  # A stored run can be read without its algorithm.
        return common
    algorithm = ALGORITHMS[algo]
    names = [*common, *algorithm.settings.model_fields, *sorted(algorithm.tolerates)]
    return [name for name in names if name not in algorithm.lacks]


def _with_values(settings: dict[str, Any]) -> dict[str, Any]:
    """TOML has no null."""
    return {name: value for name, value in settings.items() if value is not None}
