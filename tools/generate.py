"""Write the files that are generated from the backend's settings. A test fails if one is stale."""

import inspect
import json
from pathlib import Path
from typing import Any

from skyfauna import api
from skyfauna.cli.commands import COMMANDS
from skyfauna.cli.schema import schema

ROOT = Path(__file__).parents[1]


def generated() -> dict[Path, str]:
    return {
        ROOT / "plugin" / "schema.json": json.dumps(schema(), indent=1, ensure_ascii=False) + "\n",
        ROOT / "docs" / "reference.md": _reference(),
    }


def _reference() -> str:
    lines = [
        "# Reference",
        "",
        "Generated from the code by `./run python tools/generate.py`. In QGIS each setting has the "
        "same name in capitals: `--time-offset` is `TIME_OFFSET`.",
    ]
    for command in COMMANDS:
        lines += ["", f"## {command.name}", "", command.help, "", _signature(command.name), ""]
        lines += [
            f"- `{', '.join(p.flags) or p.name.upper()}`: {p.help}" for p in command.parameters
        ]
        if groups := [_title(kind.__name__) for kind in command.settings.values()]:
            links = (f"[{group}](#{group.lower().replace(' ', '-')})" for group in groups)
            lines.append(f"- {', '.join(links)}")
    for group, options in schema()["settings"].items():
        lines += ["", f"## {_title(group)}", "", "| Option | Default | Meaning |", "|---|---|---|"]
        lines += map(_row, options.values())
    return "\n".join(lines) + "\n"


def _signature(command: str) -> str:
    function = getattr(api, command.replace("-", "_"))
    names = (
        one.name + "=…" * (one.default is not one.empty)
        for one in inspect.signature(function).parameters.values()
    )
    return f"In [Python](python.md): `api.{function.__name__}({', '.join(names)})`"


def _title(group: str) -> str:
    return group.replace("Settings", " settings")


def _row(option: dict[str, Any]) -> str:
    flags = f"`{option['flag']}`" + (
        f", `--no-{option['flag'][2:]}`" if option["type"] == "flag" else ""
    )
    default = {"None": "", "True": "on", "False": "off"}.get(
        str(option["default"]), option["default"]
    )
    choices = f" One of: {', '.join(option['choices'])}." if option["choices"] else ""
    return f"| {flags} | {default} | {option['label']}. {option['help']}{choices} |"


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
