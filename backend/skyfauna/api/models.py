"""The models command."""

import re
import shutil
from pathlib import Path
from typing import Any

from skyfauna.api.results import Result
from skyfauna.detect.openwildlife import OpenWildlife
from skyfauna.errors import UserError
from skyfauna.events import QUIET, Reporter
from skyfauna.files import Location, existing
from skyfauna.hub import (
    MODELS,
    downloaded,
    fetch,
    forget,
    imported_folder,
    imported_models,
    registry,
)
from skyfauna.outputs import replacing
from skyfauna.teach.model_folder import check_model_output, save_model

ACTIONS = "list", "download", "import", "remove"


def models(
    action: str = "list",
    model: str | None = None,
    output: Location | None = None,
    name: str = OpenWildlife.kind,
    reporter: Reporter = QUIET,
) -> Result:
    """List, download, import or remove models."""
    if action not in ACTIONS:
        raise UserError(f"The action must be one of {', '.join(ACTIONS)}, not {action!r}.")
    if action == "list":
        return _listed()
    if not model:
        raise UserError(f"Say which {'file' if action == 'import' else 'model'} to {action}.")
    if action == "import":
        return _imported(existing(model), Path(output) if output else _named(name), reporter)
    if action == "remove" and model in imported_models():
        shutil.rmtree(imported_models()[model])
        return Result([f"Removed {model}."])
    if "repo" not in registry().get(model, {}):
        names = (name for name, entry in registry().items() if "repo" in entry)
        raise UserError(f"Cannot {action} {model!r}. The downloads are: {', '.join(names)}.")
    if action == "download" and output:
        return _copied(model, Path(output) / model, reporter)
    if action == "download":
        return Result([f"{model} is ready, and needs no network."], output=fetch(model, reporter))
    if model == "bert-tokenizer" and downloaded("bert"):
        raise UserError("bert-tokenizer is part of bert. Remove that instead.")
    return Result([f"Removed {model}." if forget(model) else f"{model} was not downloaded."])


def _copied(model: str, folder: Path, reporter: Reporter) -> Result:
    source = fetch(model, reporter)
    for name in registry()[model]["files"]:
        with replacing(folder / name) as scratch:
            shutil.copyfile(source / name, scratch)
    said = f"On a computer with no network, make {folder.parent} the folder of models."
    return Result([said], output=folder)


def _listed() -> Result:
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
    return Result(lines, {"models": rows})


def _named(name: str) -> Path:
    taken = {"shipped", "repo"} & set(registry().get(name, ()))
    if taken or not re.fullmatch(r"\w[\w-]*", name):
        raise UserError(f"--name {name!r} is taken, or is not one word. Choose another.")
    if name in imported_models():
        raise UserError(f"A model named {name} is already imported. Remove it, or give --name.")
    return imported_folder() / name


def _imported(checkpoint: Path, folder: Path, reporter: Reporter) -> Result:
    check_model_output(folder)
    tokenizer, sizes = fetch("bert-tokenizer", reporter), {}

    def write(scratch: Path) -> None:
        from skyfauna.grounding.mmdet_weights import import_checkpoint

        reporter.progress("Importing", 0, 1)
        sizes["queries"] = import_checkpoint(checkpoint, tokenizer, scratch).num_queries

    history = [f"Imported from {checkpoint.name}, whose licence it keeps."]
    save_model(folder, OpenWildlife.as_published(), write, history, {})
    called = folder.name if folder.parent == imported_folder() else folder
    said = f"Imported a model of {sizes['queries']:,} queries. Use it as --model {called}."
    return Result([said], sizes, folder)
