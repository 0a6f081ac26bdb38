"""What `--network` can be: one of ours, or a plug-in with settings of its own."""

import pkgutil
from typing import Any

from ppo_db.config.fields import Settings, validated
from ppo_db.config.plug_ins import is_plug_in, load
from ppo_db.config.run_config import Config
from ppo_db.errors import UsageError, suggest
from ppo_db_envs.spec import ObservationSpec

NETWORKS = ("cnn", "nature", "small", "tiny", "rnd", "mlp", "grid")
_NEED_IMAGES = ("cnn", "nature", "small", "tiny", "rnd")


def network_class(name: str) -> Any:
    kind = load("network", name)
    if not (isinstance(kind, type) and issubclass(kind, pkgutil.resolve_name("ppo_db.models.network:Network"))):
        raise UsageError(f"the network {name} must extend ppo_db.Network. See docs/plugins.md.")
    return kind


def network_settings(config: Config) -> Settings:
    group = network_class(config.network).Settings
    for name in config.network_settings.keys() - group.model_fields:
        hint = suggest(name, group.model_fields) if group.model_fields else "It has none."
        raise UsageError(f"the network {config.network} has no setting {name!r}. {hint}")
    return validated(group, config.network_settings)


def check_network(config: Config, observation: ObservationSpec) -> None:
    name = config.network
    if name not in NETWORKS and not is_plug_in(name):
        hint = suggest(name, NETWORKS, f"Choose from {', '.join(NETWORKS)}, or give module:Class.")
        raise UsageError(f"network cannot be {name!r}. {hint}")
    refusals = {
        f"the network {name} needs images, which {config.env} does not give. Use --network mlp or grid.": (
            name in _NEED_IMAGES and not observation.has_images
        ),
        f"the network grid is for small arrays with rows and columns, which {config.env} does not give. "
        "Leave --network out.": name == "grid" and (observation.has_images or not observation.grids),
        f"hidden and activation do not apply to the network {name}. Leave them out, or choose another --network.": (
            (config.hidden or config.activation != "usual") and (name == "rnd" or is_plug_in(name))
        ),
        "network_settings are those of a --network module:Class. Leave them out.": (
            config.network_settings and not is_plug_in(name)
        ),
    }
    for message, applies in refusals.items():
        if applies:
            raise UsageError(message)
