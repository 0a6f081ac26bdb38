"""The settings of the bonuses that remember, and how much memory each needs at most."""

import math
from typing import TYPE_CHECKING

from pydantic import Field

from ppo_db.config.bonuses.stateless import DistillationSettings, DynamicBottleneckSettings
from ppo_db.config.fields import Count, Fraction, Positive, Settings, Weight, Widths

if TYPE_CHECKING:  # Reading runs must not load Gymnasium.
    from ppo_db_envs.spec import EnvSpec

_FLOAT32, _FLOAT64 = 4, 8
RE3_WIDTH, DEIR_WIDTH = 64, 128
_WIDEST_LATENT = 128


class MemorySettings(Settings):
    def memory_bytes(self, spec: "EnvSpec", envs: int) -> int:
        """The most memory that the bonus of one rank needs, in bytes."""
        raise NotImplementedError


class EpisodicSettings(MemorySettings):
    """Bonuses with a memory of the episode"""

    episodic_memory: Count = 1024
    """How many of an episode's latest steps the bonus remembers."""


class CountingSettings(MemorySettings):
    """Bonuses that count: count, episodic-count, ride and noveld"""

    count_key: str = ""
    """Count this key of the env's info instead of the observation. That is privileged knowledge, so report it."""
    count_width: Widths = ()
    """Round what is counted to multiples of this: one number, or one for each element, as in 0.1,0.01."""


class PureCountSettings(CountingSettings):
    """Marks a bonus that is nothing but a count."""


class CountSettings(PureCountSettings):
    """Bonus count"""

    count_capacity: Count = 1_000_000
    """The most distinct states that are counted. Beyond that, the rarest are forgotten."""

    def memory_bytes(self, spec: "EnvSpec", envs: int) -> int:
        return self.count_capacity * 2 * _FLOAT64


class SpriteCountSettings(MemorySettings):
    """Bonus sprite-count"""

    scenes: Count = Field(512, le=100_000)
    """The most backgrounds that are remembered. Beyond that, the one that has gone unseen for longest is forgotten."""
    count_capacity: Count = 50_000
    """The most sprites that are counted, in the run and in each episode. Beyond that, the rarest are forgotten."""
    lifelong_power: Weight = 0.15
    """The bonus is divided by a sprite's count in the whole run to this power. With 0, only the episode matters."""
    pair_weight: Weight = 0.2
    """A rare pair of sprites pays this share of what an equally rare sprite pays. With 0, pairs do not matter."""
    scene_power: Weight = 0.1
    """The bonus is also divided by the scene's counts in the episode and in the run, each to this power."""

    def memory_bytes(self, spec: "EnvSpec", envs: int) -> int:
        return (1 + envs) * self.count_capacity * 2 * _FLOAT64 + 2 * self.scenes * math.prod(spec.observation.shape[:2])


class EpisodicCountingSettings(CountingSettings, EpisodicSettings):
    def memory_bytes(self, spec: "EnvSpec", envs: int) -> int:
        return envs * self.episodic_memory * _FLOAT64


class EpisodicCountSettings(EpisodicCountingSettings, PureCountSettings):
    """Bonus episodic-count"""

    first_visit: bool = False
    """Pay 1 for the first visit to a state in an episode and 0 for later ones, instead of 1 / √visits."""


class FirstVisitSettings(EpisodicCountSettings):
    first_visit: bool = True


class RideSettings(EpisodicCountingSettings):
    """Bonus ride"""

    forward_weight: Weight = 10.0
    """The weight of the forward model's loss."""
    inverse_weight: Weight = 0.1
    """The weight of the inverse model's loss."""


class NovelDSettings(EpisodicCountingSettings, DistillationSettings):
    """Bonus noveld"""

    novelty_discount: Fraction = 0.5
    """The bonus is the novelty after a step, minus this share of the novelty before it."""


class E3bSettings(MemorySettings):
    """Bonus e3b"""

    key_width: Count = 128
    """The number of features that the inverse model learns."""
    ridge: Positive = 0.1
    """An episode's covariance starts as this times the identity."""

    def memory_bytes(self, spec: "EnvSpec", envs: int) -> int:
        return envs * self.key_width**2 * _FLOAT64


class Re3Settings(MemorySettings):
    """Bonus re3"""

    lifelong_memory: Count = 10_000
    """The number of past observations with which a new one is compared."""
    neighbours: Count = 5
    """The number of nearest neighbours whose distances make the bonus."""

    def memory_bytes(self, spec: "EnvSpec", envs: int) -> int:
        return self.lifelong_memory * RE3_WIDTH * _FLOAT32


class NguEpisodicSettings(EpisodicSettings):
    key_width: Count = 32
    """The number of features that the inverse model learns."""
    neighbours: Count = 10
    """The number of nearest neighbours in the episode whose distances make the bonus."""

    def memory_bytes(self, spec: "EnvSpec", envs: int) -> int:
        return envs * self.episodic_memory * self.key_width * _FLOAT32


class NguSettings(NguEpisodicSettings, DistillationSettings):
    """Bonus ngu"""

    largest_multiplier: Positive = Field(5.0, ge=1)
    """The largest factor by which RND's novelty multiplies the episodic bonus."""


class DeirSettings(EpisodicSettings):
    """Bonus deir"""

    def memory_bytes(self, spec: "EnvSpec", envs: int) -> int:
        return envs * self.episodic_memory * 2 * DEIR_WIDTH * _FLOAT32


class EpisodicBottleneckSettings(DynamicBottleneckSettings, EpisodicSettings):
    """Bonus db-episodic, which also takes db's settings"""

    loss_kl_weight: Weight = 0.03
    """The weight of the KL term, which compresses the latent."""
    loss_nce_weight: Weight = 1.0
    """The weight of the contrastive loss."""
    project_mean: bool = True
    """Give the contrastive loss the mean of the predicted features, instead of a sample around it."""
    lifelong_memory: Count = 2048
    """The number of observations from past episodes with which a new one is compared."""
    lifelong_radius: Positive = 0.5
    """A past observation counts as a visit if its latent lies within this distance, in units of the latent's spread."""
    lifelong_power: Weight = 0.5
    """The bonus is divided by (1 + visits) to this power. With 0, past episodes do not matter."""

    def memory_bytes(self, spec: "EnvSpec", envs: int) -> int:
        observation = math.prod(spec.observation.shape) * spec.observation.dtype.itemsize
        step = _WIDEST_LATENT * _FLOAT32 if spec.observation.has_images else observation
        return envs * self.episodic_memory * step + self.lifelong_memory * observation
