"""Withholds addresses and secrets from settings that leave the machine, in an export, a dataset or a tracker."""

import inspect
import re
from typing import Any

from ppo_db.config.plug_ins import is_plug_in
from ppo_db.config.run_config import Config
from ppo_db.config.wrappers import find_wrapper, parse_wrapper

WITHHELD = "<withheld>"

_SECRET = r"secret|passw(or)?d|passphrase|token|credentials?|(api|access|private)_?keys?|authorization|cookies?"
_PRIVATE_ENDING = re.compile(
    rf"({_SECRET}|(^|_)(auth|pass|pwd|pin|login|user(_?name)?|e?mail|dsn|webhook"
    r"|host(_?name)?s?|server|addr|address(es)?|ip|port|ur[il]s?|endpoint|proxy))$"
)
"""The last word of a name says what its value is: `auth_token` is a token, but `token_width` is a width."""
_NAME_OF_SECRET_TEXT = re.compile(rf"({_SECRET})s?(_|\d|$)|key$")
_KEY_OF_DATA = re.compile(r"(^|_)(obs|observation|state|image|goal|info|reward|action|mask|count|time|stats)_key$")
_ADDRESS = re.compile(
    r"""(?<!file)://                                            # A URL
    | \w@\w                                                     # user@host
    | \b\d{1,3}(\.\d{1,3}){3}\b                                 # IPv4
    | (?<![\w:])(?=[\da-f:]*(::[\da-f]|(:[\da-f]+){5}))[\da-f:]+(?![\w:])  # IPv6
    | [a-z]\d*:\d{2,5}\b                                        # host:port
    | \w\.(com|org|net|edu|gov|io|ai|dev|cloud|local|internal|lan|(ac|co)\.[a-z]{2})(?![\w.])""",
    re.IGNORECASE | re.VERBOSE,
)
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
    if _is_private(name, is_number=isinstance(value, int | float)):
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


def _is_private(name: str, is_number: bool = False) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name).lower()
    is_secret_text = not is_number and _NAME_OF_SECRET_TEXT.search(words) and not _KEY_OF_DATA.search(words)
    return bool(is_secret_text or _PRIVATE_ENDING.search(words))


def _gives_away(text: str) -> bool:
    return bool(_ADDRESS.search(text)) or any(_is_private("".join(found)) for found in _NAME_WITHIN_TEXT.findall(text))


def _redacted_wrapper(text: str) -> str:
    name, arguments, keywords = parse_wrapper(text)
    # An argument that is given by position has its name in the wrapper's signature, after the env.
    names = list(inspect.signature(find_wrapper(name)).parameters)[1:] if arguments else []
    kept = list(map(redacted_value, arguments, [*names, *[""] * len(arguments)]))
    kept_keywords = {key: redacted_value(value, key) for key, value in keywords.items()}
    if (kept, kept_keywords) == (arguments, keywords):
        return text
    return f"{name}({', '.join([*map(repr, kept), *(f'{key}={value!r}' for key, value in kept_keywords.items())])})"
