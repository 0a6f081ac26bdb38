"""The settings that runs of every algorithm have, each with its type, its default and its help text.

The defaults here are those of the Dynamic Bottleneck on Atari. `defaults.py` lists what other kinds of run change.
"""

from typing import Any, Literal

from pydantic import Field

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
from ppo_db.config.variants import variant_name


class RunSettings(Settings):
    """Run"""

    preset: str = ""
    """Start from a named group of settings. A config file and flags override it."""
    seed: Whole = 0
    """The random seed. The same seed gives the same run."""
    num_timesteps: Count = 100_000_000
    """How many agent steps to train for, summed over all envs and MPI ranks."""
    max_episodes: Whole = 0
    """Stop after this many episodes. 0 means no limit."""
    max_time: Seconds = 0.0
    """Save and stop after this much time, such as 3600, 90m or 23:50:00. 0 means no limit."""
    checkpoint_every: Whole = 0
    """Save a checkpoint every N updates. With 0, as often as 1% of the run's time allows."""
    save_period: bool = False
    """Keep a copy of the model in models/ every --save_freq steps."""
    save_freq: Count = 10_000_000
    """The number of steps between the copies that --save_period keeps."""
    eval_every: Whole = 0
    """Evaluate the agent on separate envs every N updates, and keep the best model. 0 means never."""
    eval_episodes: Count = 10
    """The number of episodes in each evaluation."""
    timeout: Seconds = Field(300.0, gt=0)
    """Fail the run if a worker or an MPI rank makes no progress for this many seconds."""
    callback: str = ""
    """A function to call after every update, given as module:function."""
    track: Literal["none", "wandb", "mlflow"] = "none"
    """Also send the rows of progress.csv to this experiment tracker."""
    trust: bool = False
    """Let --resume or --config run the Python code that someone else's run names."""
    comments: str = ""
    """Any text. Without --out, it becomes part of the run folder's name."""


class EnvSettings(Settings):
    """Env"""

    env: str = "BreakoutNoFrameskip-v4"
    """What to play: an Atari game, a Gymnasium id, or module:Id for an env that your own module registers."""
    env_kind: Literal["atari", "gymnasium", "factory"] = "atari"
    """The kind of env. It follows from --env, so there is no need to give it."""
    env_kwargs: Keywords = Field(default_factory=dict)
    """Keyword arguments for a Gymnasium env, as a JSON object."""
    max_episode_steps: Whole = 4500
    """Cut an episode off after this many steps. Outside Atari, 0 keeps the env's own limit."""
    wrapper: Texts = ()
    """Wrap the env in one of Gymnasium's wrappers, as Name(argument=1), or in your own, as module:Class.
    Repeat the flag for several wrappers, innermost first."""


class AtariSettings(Settings):
    """Atari"""

    protocol: str = ""
    """Play by the named rules db, sticky or noop. Each sets the step limit, sticky actions, no-ops, the signal at a
    lost life and the action set. Their own flags override it."""
    start_from: str = ""
    """Begin every game at a step of a kept episode, given as RUN:EPISODE@STEP. ppo-db episodes RUN lists them."""
    sticky: bool = False
    """Use sticky actions: each frame repeats the previous action with probability 0.25."""
    pixel_noise: bool = False
    """Fill the black parts of every screen with random noise."""
    box_noise: bool = False
    """Draw 3 to 12 boxes of random noise on every screen."""
    noop_max: Whole = 30
    """Start each game with a random number of no-op frames, from 1 to this many. With --sticky, the default is 0."""
    resize: Literal["triangle", "area"] = "triangle"
    """The filter that shrinks screens to 84 × 84. The paper's code uses triangle, and most other libraries area."""
    stack_padding: Literal["repeat", "zeros"] = "repeat"
    """At an episode's start, fill the stack of four frames with copies of the first frame, or with zeros."""
    fire_at_reset: bool = False
    """Press FIRE when an episode starts."""
    end_on_life_loss: bool = False
    """End a training episode when a life is lost. Logged scores are still those of whole games."""
    full_action_space: bool = False
    """Give the agent all 18 actions, not only those that the game uses."""
    mode: Whole | None = None
    """The game's mode, as the console's select switch sets it. Without this flag, the game's usual mode."""
    difficulty: Whole | None = None
    """The position of the console's difficulty switches. Without this flag, their usual position."""


class RolloutSettings(Settings):
    """Rollout"""

    envs_per_process: Count = 128
    """The number of envs that each MPI rank plays at once."""
    total_envs: Whole = 0
    """The number of envs over all MPI ranks, which divide them equally. It replaces --envs_per_process."""
    nsteps_per_seg: Count = 128
    """The length of a segment: the steps that each env plays in one go. Off-policy algorithms train after each one."""
    nsegs_per_env: Count = 1
    """The number of segments that each env plays per update."""
    nlumps: Count = 1
    """Split the envs into this many groups. One group steps while the policy chooses the actions of another."""
    workers: Whole | None = None
    """The number of processes that step each rank's envs. With 0, the rank steps them itself.
    Without this flag, the number suits the env and the CPUs."""


class PolicySettings(Settings):
    """Policy"""

    network: str = "cnn"
    """The policy's network: cnn (the paper's), nature (DQN's), small (a third of that), tiny (the cheapest, and
    made for noise), rnd (RND's), grid (a CNN for small grids), mlp, or your own as module:Class."""
    hidden: Sizes = ()
    """The widths of the policy's dense layers, such as 256,256. Without this flag, the network's usual widths."""
    activation: Literal["usual", "tanh", "relu", "leaky_relu", "elu", "gelu", "silu"] = "usual"
    """The activation function of the policy's hidden layers."""
    network_settings: Keywords = Field(default_factory=dict)
    """The settings of your own network, as a JSON object."""
    recurrent: bool = False
    """Give the policy a memory, in the form of a GRU. This works with ppo, a2c, a3c, ddpg and td3."""
    input_scaling: Literal["fixed", "running", "unit", "scenes", "none"] = "fixed"
    """How observations are scaled. fixed standardises them by the mean and spread of random play, running keeps
    updating those statistics, unit divides images by 255, and scenes subtracts the backgrounds along a --route."""
    scaling_steps: Count = 10_000
    """The number of random steps that measure the mean and spread of observations before training."""
    find_images: bool = False
    """Treat every array of at least 36 × 36 as an image, not only plain uint8 images.
    This is on by default if the env gives such an array."""
    pad_images: bool = False
    """Pad images with zeros to sides of 8k + 4 pixels, such as 84, so that the CNN's strides leave out no pixels.
    This is on by default if the env gives images of another size."""
    scale_actions: bool = False
    """Let the policy choose continuous actions within ±1, and map them onto the env's bounds.
    This is on by default if the env has other bounds."""
    action_mask: Literal["none", "observation", "info"] = "none"
    """Where the env gives the action_mask that keeps the agent to legal actions: in a Dict observation, or in info.
    By default it is taken from wherever the env has one. With none, the agent may try illegal actions."""
    init_from: str = ""
    """Fine-tune: start from the weights and input scaling of this run folder."""


class RewardSettings(Settings):
    """Rewards"""

    bonus: str = "db"
    """The exploration bonus: a built-in one, your own as module:Class, or none."""
    bonus_network: Literal["usual", "small", "tiny"] = "usual"
    """The size of the bonus's networks on images. small and tiny have that --network's CNN, and narrow layers."""
    bonus_recipe: bool = True
    """Let the bonus change the learner's defaults to those that suit it, as a bonus with memory does.
    This is off by default under a preset and in a study, where only the bonus should differ."""
    episodic: Literal["none", "first-visit", "episodic-count", "e3b", "ngu", "deir"] = "none"
    """Multiply the bonus by this episodic factor, which measures how new a step is within its episode."""
    episodic_settings: Keywords = Field(default_factory=dict)
    """The settings of the episodic factor, as a JSON object."""
    int_coeff: Number = 1.0
    """The weight of the bonus, or intrinsic reward."""
    ext_coeff: Number = 0.0
    """The weight of the game reward, or extrinsic reward. With 0, the agent learns from curiosity alone."""
    standardise_bonus: bool = False
    """Standardise the bonus by its running mean and spread before weighting it, so that one weight suits any bonus."""
    scale_momentum: Fraction = 1.0
    """How much of its past the bonus's running scale keeps at each update. With 1, it never forgets."""
    true_final_observations: bool = False
    """Score an episode's last step with its final observation, instead of the next episode's first.
    A bonus with memory always does."""
    game_reward: Literal["clip", "sign", "raw", "zero"] = "clip"
    """How the game reward is changed for learning. clip limits it to ±1. Logged scores are always raw."""
    norm_rew: bool = True
    """Divide rewards by the running standard deviation of their discounted sum, which the forward filter tracks."""
    reward_bound: Weight = 0.0
    """Clip scaled rewards to ± this value. 0 means no clipping."""
    reset_filter: bool = False
    """Restart the forward filter's discounted sum with each episode."""
    use_news: bool = False
    """End the game reward's returns where an episode ends. Otherwise they run on into the next episode."""
    bootstrap_timeouts: bool = False
    """With --use_news: when a time limit cuts an episode off, add the value of the state that it had reached."""
    gamma: Fraction = 0.99
    """The discount factor."""
    gae_lambda: Fraction = 0.95
    """The λ of generalised advantage estimation."""
    two_streams: bool = False
    """Learn separate values for the bonus and the game reward, as RND does. The bonus's value ignores episode ends."""
    ext_gamma: Fraction | None = None
    """With --two_streams: the discount factor of the game reward. Without this flag, it is --gamma."""
    norm_ext_rew: bool = False
    """With --two_streams: let --norm_rew scale the game reward as well as the bonus."""


class DemonstrationSettings(Settings):
    """Stored episodes"""

    demos: str = ""
    """The folder or local id of a Minari dataset. Learned rewards such as gail need one, as do bc, bail and magail."""
    check_demos: bool = True
    """Refuse a dataset of JPEG images, of another dtype or range than the env's, or with missing steps or rewards."""


class MeasuringSettings(Settings):
    """Rollout statistics"""

    info_keys: Names = ""
    """Log these keys of the env's info, such as a,b, in progress.csv and monitor.csv."""
    coverage_key: str = ""
    """Count how many distinct values this key of the env's info has taken, in the column coverage."""
    save_rollouts: Whole = 0
    """Store every Nth rollout, which ppo_db.load_rollouts reads. 0 means none."""


class LearningSettings(Settings):
    """Learning"""

    algo: str = "ppo"
    """The learning algorithm. The baseline random plays uniformly and learns nothing."""
    lr: Positive = 1e-4
    """Adam's learning rate."""
    adam_epsilon: Positive = 1e-8
    """Adam's ε."""
    max_grad_norm: Weight = 0.0
    """Clip the policy's gradients to this norm. 0 means no clipping."""
    anneal_steps: Whole = 0
    """Lower the learning rate and clip range linearly to zero over this many steps. With 0, they stay constant."""


class ComputeSettings(Settings):
    """Computing"""

    device: Literal["auto", "cpu", "gpu"] = "auto"
    """Where the networks run. auto takes a GPU if there is one and the env gives images."""
    precision: Literal["float32", "bfloat16", "auto"] = "float32"
    """The number format of the large layers. auto takes bfloat16 where the device is fast at it.
    Weights, losses and statistics are always float32."""
    deterministic: bool = True
    """On a GPU, use only deterministic ops. A resume is exact only with these."""
    tf32: bool = True
    """Let a GPU compute float32 matrix products in the faster TensorFloat-32."""
    xla: bool = False
    """Compile the gradient step with XLA."""
    slice_size: Whole = 0
    """Pass at most this many samples through the networks at once. With 0, the size suits the device."""
    skip_repeats: bool = True
    """On a CPU, convolve equal patches of a batch's images only once. This is faster, and changes only the rounding."""
    eager: bool = False
    """Run TensorFlow without graphs, so that a debugger can step through the code."""
    profile: bool = False
    """Write a TensorFlow trace of one update into the run folder."""


class IgnoredSettings(Settings):
    """Flags of the paper's code, which have no effect there or here"""

    exp_name: str = ""
    dyn_from_pixels: bool = False
    layernorm: bool = False


class CommonSettings(
    IgnoredSettings,
    ComputeSettings,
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
    """All the groups above. This is the part of a `Config` that needs no table of algorithms."""

    algo_settings: dict[str, Any] = Field(default_factory=dict)
    """The algorithm's own settings, apart from those that are fields of `Config`."""
    bonus_settings: dict[str, Any] = Field(default_factory=dict)
    """The bonus's own settings."""

    @property
    def rollout_steps(self) -> int:
        return self.nsteps_per_seg * self.nsegs_per_env

    @property
    def value_heads(self) -> int:
        return 2 if self.two_streams else 1

    @property
    def logged_info_keys(self) -> list[str]:
        return self.info_keys.split(",") if self.info_keys else []

    @property
    def watched_info_keys(self) -> list[str]:
        """The `info` keys that the rollout statistics read. A bonus may read more."""
        return [*self.logged_info_keys, *filter(None, [self.coverage_key])]

    @property
    def variant(self) -> str:
        """`clean`, or the kinds of noise that are on, with the most disruptive first: `pixel+sticky`."""
        return variant_name(dict(self))

    def envs_per_rank(self, ranks: int) -> int:
        return self.total_envs // ranks if self.total_envs else self.envs_per_process


GROUPS: tuple[Any, ...] = CommonSettings.__bases__[::-1]
"""The groups of common settings, in the order in which the help lists them."""
