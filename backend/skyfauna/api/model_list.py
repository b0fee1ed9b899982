"""The models command."""

import shutil
from pathlib import Path

from skyfauna.api.results import Result
from skyfauna.detect.openwildlife import OpenWildlife
from skyfauna.errors import UserError
from skyfauna.events import QUIET, Reporter
from skyfauna.files import Location, existing
from skyfauna.hub import downloaded, fetch, forget, imported_models, registry
from skyfauna.teach.model_store import copied, folder_named, imported, listed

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
        return Result(*listed())
    if not model:
        raise UserError(f"Say which {'file' if action == 'import' else 'model'} to {action}.")
    if action == "import":
        checkpoint, folder = existing(model), Path(output) if output else folder_named(name)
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
