"""Withholds addresses and secrets from settings that leave the machine, in an export, a dataset or a tracker."""

import inspect
import re
from collections.abc import Mapping
from typing import Any

from ppo_db.config.plug_ins import is_plug_in, texts_in
from ppo_db.config.run_config import Config
from ppo_db.config.wrappers import find_wrapper, parse_wrapper
from ppo_db.errors import UsageError

WITHHELD = "<withheld>"
_ARGUMENTS = ("env_kwargs", "wrapper", "network_settings", "bonus_settings")

_SECRET = r"secret|passw(or)?d|passphrase|token|credentials?|(api|access|private)_?keys?|authorization|cookies?"
_PRIVATE_WORD = r"(auth|jwt|bearer|pwd?|login|dsn|webhook|host(name)?|server|addr|address(es)?|ip|ur[il]|endpoint)s?"
_PRIVATE_ENDING = re.compile(rf"({_SECRET}|(^|_)({_PRIVATE_WORD}|pass|pin|user(_?name)?|e?mail|port|proxy))[_\d]*$")
"""The last word of a name says what a number is: `auth_token` is a token, but `token_width` is a width."""
_NAME_OF_PRIVATE_TEXT = re.compile(rf"(({_SECRET})s?|(^|_){_PRIVATE_WORD})(_|\d|$)|key$")
_HARMLESS_NAME = re.compile(
    r"""^(num|n|max|min|has)_                                   # A count, or a yes or no
    | ^(\w+_)?(obs|observation|state|image|goal|info|reward|action|mask|count|time|stats)_key$  # The key of a dict
    | ^(door|room|chest|gate|exit|start|target)_key$            # A thing in a game""",
    re.VERBOSE,
)
_DOMAIN_ENDINGS = (
    "com|org|net|edu|gov|io|ai|dev|cloud|local|internal|lan|ae|ar|at|au|be|br|ca|ch|cn|cz|de|dk|ee|es|eu|fi|fr|gr|hk"
    "|hr|hu|ie|il|ir|it|jp|kr|lt|lu|lv|mx|nl|no|nz|ro|ru|se|sg|si|sk|tr|tw|ua|uk|us|vn|za"
)
"""Countries whose code also ends the names of files, such as `py` and `pt`, are left out."""
_ADDRESS = re.compile(
    rf"""(?<!file)://                                           # A URL
    | \w@\w                                                     # user@host
    | \b\d{{1,3}}(\.\d{{1,3}}){{3}}\b                           # IPv4
    | (?<![\w:])(?=[\da-f:]*(::[\da-f]|(:[\da-f]+){{5}}))[\da-f:]+(?![\w:])  # IPv6
    | [a-z]\d*:\d{{2,5}}\b                                      # host:port
    | \w\.({_DOMAIN_ENDINGS}|(ac|co|com|edu|gov|org)\.(?!py)[a-z]{{2}}|[a-z\d-]+\.(in|pl))
      (?![\w.]|:(?-i:[A-Z]))                                    # A domain, unless it is the module of module:Class""",
    re.IGNORECASE | re.VERBOSE,
)
_CREDENTIAL = re.compile(r"\b(?i:bearer) +\S|\bBasic \w[a-z]*[A-Z\d][\w+/]+|\beyJ[\w-]+\.[\w-]+\.")
"""The value of an Authorization header, or a JSON Web Token."""
_NAME_WITHIN_TEXT = re.compile(r"""([\w-]+)['"]?\s*[=:]|--([\w-]+)""")
"""Finds the names in a query, a command line or JSON, such as `token` in `mode=fast&token=123`."""


def redacted(config: Config) -> Config:
    """Returns the config with `WITHHELD` in place of each address or secret in the settings that users invent."""
    free = ["env_kwargs", "network_settings", "comments", "exp_name"] + ["bonus_settings"] * is_plug_in(config.bonus)
    changed = {name: redacted_value(getattr(config, name)) for name in free}
    changed["wrapper"] = tuple(map(_redacted_wrapper, config.wrapper))
    if config.env_kind == "factory" and _gives_away(config.env):  # Such an env's name lists its arguments.
        changed["env"] = re.sub(r"\(.*\)", f"({WITHHELD})", config.env, flags=re.DOTALL)
    return config.model_copy(update=changed)


def redacted_value(value: Any, name: str = "") -> Any:
    """Withholds `value`, or the parts of it, whose name suggests a secret or whose text holds one or an address."""
    if isinstance(value, bool) or value is None or value == "":
        return value
    if name.lower().endswith("version") and re.fullmatch(r"[\d.]+", str(value)):  # It may look like an IP address.
        return value
    items = value if isinstance(value, list | tuple) else [value]
    if _is_private(name, is_number=all(isinstance(item, int | float) for item in items)):
        return WITHHELD
    if isinstance(value, dict):
        if any(_ADDRESS.search(str(key)) for key in value):
            return WITHHELD
        return {key: redacted_value(child, str(key)) for key, child in value.items()}
    if isinstance(value, list | tuple):
        if any(isinstance(child, str) and child.startswith("--") and _gives_away(child) for child in value):
            return WITHHELD  # In a command line, the secret follows its flag.
        return type(value)(map(redacted_value, value))
    return WITHHELD if isinstance(value, str | bytes) and _gives_away(str(value)) else value


def withheld_settings(config: Config) -> list[str]:
    """Names the settings in which an env, a wrapper or a plug-in would receive `WITHHELD`."""
    return [name for name in _ARGUMENTS if _holds_withheld(getattr(config, name))]


def filled_in(config: Config, values: Mapping[str, Any]) -> Config:
    """Returns the config with those of `values` that replace a setting in which something is withheld."""
    supplied = {name: values[name] for name in withheld_settings(config) if name in values}
    return Config.from_stored(config.stored() | supplied) if supplied else config


def refuse_withheld(settings: Mapping[str, Any]) -> None:
    """Code that received `WITHHELD` might run without an error, but not as it did in training."""
    for name, value in settings.items():
        if isinstance(value, dict):
            refuse_withheld({f"{name}.{key}": child for key, child in value.items()})
        elif _holds_withheld(value):
            raise UsageError(
                f"{name} is {value!r}, since the export left out an address or a secret. "
                f"Write the real value in place of {WITHHELD} in the exported folder's settings.toml."
            )


def _holds_withheld(value: Any) -> bool:
    return any(WITHHELD in text for text in texts_in(value))


def _is_private(name: str, is_number: bool = False) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name).lower()
    is_private = _PRIVATE_ENDING.search(words) or (not is_number and _NAME_OF_PRIVATE_TEXT.search(words))
    return bool(is_private) and not _HARMLESS_NAME.search(words)


def _gives_away(text: str) -> bool:
    names = map("".join, _NAME_WITHIN_TEXT.findall(text))
    return bool(_ADDRESS.search(text) or _CREDENTIAL.search(text)) or any(map(_is_private, names))


def _redacted_wrapper(text: str) -> str:
    name, arguments, keywords = parse_wrapper(text)
    # An argument that is given by position has its name in the wrapper's signature, after the env.
    names = list(inspect.signature(find_wrapper(name)).parameters)[1:] if arguments else []
    kept = list(map(redacted_value, arguments, [*names, *[""] * len(arguments)]))
    kept_keywords = {key: redacted_value(value, key) for key, value in keywords.items()}
    if (kept, kept_keywords) == (arguments, keywords):
        return text
    return f"{name}({', '.join([*map(repr, kept), *(f'{key}={value!r}' for key, value in kept_keywords.items())])})"
