"""Write docs/algorithms.md from the plugin's algorithms. Run it with ./run qgis-python."""

import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "algorithms.md"


def reference() -> str:
    from skyfauna_qgis.plugin.locations import SCHEMA
    from skyfauna_qgis.processing_algorithms import ALGORITHMS
    from skyfauna_qgis.processing_algorithms.options import options_of

    lines = [
        "# Processing algorithms",
        "",
        "Generated from the code by `./run qgis-python tools/algorithm_reference.py`. Each is in "
        "the toolbox under Skyfauna, and runs as `qgis_process run ID -- NAME=VALUE`.",
    ]
    for algorithm in (kind() for kind in ALGORITHMS):
        algorithm.initAlgorithm()
        command = getattr(algorithm, "command", None)
        shared = options_of(command) if command in SCHEMA["commands"] else {}
        lines += ["", f"## {algorithm.displayName()}", "", f"`skyfauna:{algorithm.name()}`", ""]
        lines.append(algorithm.shortHelpString().strip())
        if own := [one for one in algorithm.parameterDefinitions() if one.name() not in shared]:
            lines += ["", "| Parameter | Meaning |", "|---|---|", *map(_row, own)]
        if shared:
            lines += ["", f"It also takes the settings of [`{command}`](reference.md#{command})."]
        if outputs := sorted(f"`{one.name()}`" for one in algorithm.outputDefinitions()):
            lines += ["", f"Outputs: {', '.join(outputs)}."]
    return "\n".join(lines) + "\n"


def _row(parameter: Any) -> str:
    return f"| `{parameter.name()}` | {parameter.description()}. {parameter.help()} |"


if __name__ == "__main__":
    sys.path.append(str(ROOT / "tests" / "plugin" / "in_qgis"))
    import session  # noqa: F401

    PAGE.write_text(reference(), encoding="utf-8")
