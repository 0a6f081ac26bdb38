"""What a healthy run of each bonus looks like in progress.csv, where that differs from the usual."""

from typing import NamedTuple


class BonusTraits(NamedTuple):
    columns: tuple[str, ...] = ()  # Further columns that it always logs under an on-policy learner.
    kl_column: str = ""  # The column of the KL term that the bonus is made from.
    learns_features: bool = True
    is_often_zero: bool = False  # It pays almost nothing for states that it remembers, which may be most states.
    remedy: str = ""  # Advice for when it collapses.


_TRAITS = {
    "db": BonusTraits(
        columns=("opt_feat_var", "DB_KLLoss"),
        kl_column="DB_KLLoss",
        remedy="The bottleneck often collapses like this. Try --bonus db-episodic, or db-local on noisy Atari screens.",
    ),
    **dict.fromkeys(
        ["count", "episodic-count", "sprite-count"], BonusTraits(learns_features=False, is_often_zero=True)
    ),
    **dict.fromkeys(["db-episodic", "e3b", "ride", "noveld", "ngu", "deir"], BonusTraits(is_often_zero=True)),
}


def traits_of(bonus: str) -> BonusTraits:
    return _TRAITS.get(bonus, BonusTraits())
