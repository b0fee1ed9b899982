"""The models on this computer: listing them, copying one, and importing a checkpoint."""

import re
import shutil
from pathlib import Path

from skyfauna.detect.openwildlife import OpenWildlife
from skyfauna.errors import UserError
from skyfauna.events import Findings, Reporter
from skyfauna.hub import (
    fetch,
    imported_folder,
    imported_models,
    registry,
)
from skyfauna.outputs import replacing
from skyfauna.teach.model_folder import check_model_output, save_model


def copied(model: str, folder: Path, reporter: Reporter) -> Findings:
    """Copy a registered model's files into `folder`, for a computer with no network."""
    source = fetch(model, reporter)
    for name in registry()[model]["files"]:
        with replacing(folder / name) as scratch:
            shutil.copyfile(source / name, scratch)
    message = f"On a computer with no network, make {folder.parent} the folder of models."
    return [message], {}


def folder_named(name: str) -> Path:
    """The folder for an imported model of this name. Raises if the name cannot be used."""
    taken = {"shipped", "repo"} & set(registry().get(name, ()))
    if taken or not re.fullmatch(r"\w[\w-]*", name):
        raise UserError(f"--name {name!r} is taken, or is not one word. Choose another.")
    if name in imported_models():
        raise UserError(f"A model named {name} is already imported. Remove it, or give --name.")
    return imported_folder() / name


def imported(checkpoint: Path, folder: Path, reporter: Reporter) -> Findings:
    """Convert an mmdet checkpoint into a model folder."""
    check_model_output(folder)
    tokenizer, sizes = fetch("bert-tokenizer", reporter), {}

    def write(scratch: Path) -> None:
        from skyfauna.grounding.mmdet_weights import import_checkpoint

        reporter.progress("Importing", 0, 1)
        sizes["queries"] = import_checkpoint(checkpoint, tokenizer, scratch).num_queries

    history = [f"Imported from {checkpoint.name}, whose licence it keeps."]
    save_model(folder, OpenWildlife.as_published(), write, history, {})
    called = folder.name if folder.parent == imported_folder() else folder
    message = f"Imported a model of {sizes['queries']:,} queries. Use it as --model {called}."
    return [message], sizes
