"""Which settings may change when a run is resumed, and how two configs of one run differ."""

import json
import os
from typing import Any

from ppo_db.config.addresses import Address
from ppo_db.config.run_config import BONUS_PREFIX, Config
from ppo_db.config.schema import ComputeSettings
from ppo_db.errors import UsageError

CHANGEABLE_ON_RESUME = frozenset(
    {"num_timesteps", "max_episodes", "max_time", "timeout", "workers", "profile", "trust", "callback", "track"}
    | {"checkpoint_every", "save_period", "save_freq", "eval_every", "eval_episodes", "info_keys", "save_rollouts"}
    | {"comments", "exp_name", "demos", "check_demos"}  # A dataset may move, since its content is checked.
)
"""These do not affect what is learned."""
CHANGEABLE_WITH_NOTICE = frozenset(ComputeSettings.model_fields)
"""These change only the rounding. A run may need such a change to go on, such as a smaller `slice_size`."""
ADDRESSES = ("route", "start_from", "init_from")
"""These name another run. A resume may spell them otherwise, and the first spelling stays."""


def changes(before: Config, after: Config) -> dict[str, str]:
    """Describes each setting that differs and affects the results, as in `lr from 0.001 to 0.1`."""
    old, new = before.flat(), after.flat()
    gained = after.bonus_settings.keys() - before.bonus_settings.keys()  # A plug-in's author may have added one.
    return {
        name: f"{name} from {old.get(name)!r} to {new.get(name)!r}"
        for name in sorted((old | new).keys() - CHANGEABLE_ON_RESUME)
        if _meaning(name, old.get(name)) != _meaning(name, new.get(name))
        and (name in old or name.removeprefix(BONUS_PREFIX) not in gained)
    }


def _meaning(name: str, value: Any) -> Any:
    if name not in ADDRESSES or not value:
        return as_stored(value)
    address = Address.of(value)
    return address._replace(run=os.path.realpath(os.path.expanduser(address.run)))  # noqa: PTH111


def refuse_changes(found: dict[str, str], fix: str) -> None:
    if refused := [change for name, change in found.items() if name not in CHANGEABLE_WITH_NOTICE]:
        raise UsageError(f"a resumed run cannot change {', '.join(refused)}. {fix}")


def as_stored(value: Any) -> Any:
    """Storing turns tuples into lists."""
    return json.loads(json.dumps(value, default=str))
