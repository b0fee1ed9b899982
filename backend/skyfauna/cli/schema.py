"""The commands' settings as JSON, for the plugin and the manual, which cannot import them."""

from dataclasses import Field, asdict
from pathlib import Path
from typing import Any, get_args, get_origin

from skyfauna import __version__
from skyfauna.cli.commands import COMMANDS
from skyfauna.hub import registry
from skyfauna.settings import flag, options_of

_TYPES: dict[object, str] = {
    bool: "flag",
    int: "integer",
    float: "number",
    str: "text",
    Path: "file",
}


def schema() -> dict[str, Any]:
    commands = {
        command.name: {
            "help": command.help,
            "settings": [k.__name__ for k in command.settings.values()],
        }
        for command in COMMANDS
    }
    settings = {
        kind.__name__: {option.name: _described(option) for option in options_of(kind)}
        for command in COMMANDS
        for kind in command.settings.values()
    }
    detectors = [name for name, entry in registry().items() if {"kind", "shipped"} & set(entry)]
    return {
        "version": __version__,
        "detectors": detectors,
        "commands": commands,
        "settings": settings,
    }


def _described(setting: Field[Any]) -> dict[str, Any]:
    many = get_origin(setting.type) is tuple
    return {
        "flag": flag(setting.name),
        "type": _TYPES[(get_args(setting.type) or [setting.type])[0]],
        "many": many,
        "default": None if many else setting.default,
        **asdict(setting.metadata["option"]),
    }
