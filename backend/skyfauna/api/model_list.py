"""The models command."""

import shutil
from pathlib import Path
from typing import Any

from skyfauna.api.results import Result
from skyfauna.errors import UserError
from skyfauna.events import QUIET, Findings, Reporter
from skyfauna.files import Location, existing
from skyfauna.hub import MODELS, downloaded, fetch, forget, imported_models, registry

ACTIONS = "list", "download", "import", "remove"


def models(
    action: str = "list",
    model: str | None = None,
    output: Location | None = None,
    name: str | None = None,
    reporter: Reporter = QUIET,
) -> Result:
    """List, download, import or remove models."""
    if action not in ACTIONS:
        raise UserError(f"The action must be one of {', '.join(ACTIONS)}, not {action!r}.")
    if action == "list":
        return Result(*_listed())
    # Listing needs none of the libraries that these load.
    from skyfauna.detect.openwildlife import OpenWildlife
    from skyfauna.teach.model_store import copied, folder_named, imported

    if not model:
        raise UserError(f"Say which {'file' if action == 'import' else 'model'} to {action}.")
    if action == "import":
        checkpoint, name = existing(model), OpenWildlife.kind if name is None else name
        folder = Path(output) if output else folder_named(name)
        return Result(*imported(checkpoint, folder, reporter), folder)
    if action == "remove" and model in imported_models():
        shutil.rmtree(imported_models()[model])
        return Result([f"Removed {model}."])
    if "repo" not in registry().get(model, {}):
        names = (name for name, entry in registry().items() if "repo" in entry)
        raise UserError(f"Cannot {action} {model!r}. The downloads are: {', '.join(names)}.")
    if action == "download" and output:
        return Result(*copied(model, Path(output) / model, reporter), Path(output) / model)
    if action == "download":
        return Result([f"{model} is ready, and needs no network."], output=fetch(model, reporter))
    if model == "bert-tokenizer" and downloaded("bert"):
        raise UserError("bert-tokenizer is part of bert. Remove that instead.")
    return Result([f"Removed {model}." if forget(model) else f"{model} was not downloaded."])


def _listed() -> Findings:
    rows: list[dict[str, Any]] = []
    own = imported_models()
    for name in dict.fromkeys([*registry(), *own]):
        entry = registry().get(name, {"about": "An imported model.", "licence": "its maker's"})
        if "shipped" in entry:
            folder: Path | None = MODELS / name
            state = "shipped"
        elif "repo" in entry:
            folder = downloaded(name)
            state = "downloaded" if folder else f"{entry['download_mb']} MB to download"
        else:
            folder = own.get(name)
            state = "imported" if folder else "not imported"
        rows.append(
            {"name": name, "state": state, "folder": folder and str(folder)}
            | {key: entry[key] for key in ("about", "licence")}
        )
    lines = ["{name} ({state}): {about} Licence: {licence}.".format(**row) for row in rows]
    return lines, {"models": rows}
