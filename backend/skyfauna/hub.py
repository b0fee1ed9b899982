"""Finding and downloading model weights, and choosing the device that runs them."""

import ctypes
import json
import logging
import os
import re
import shutil
import tomllib
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import platformdirs

from skyfauna.errors import UserError
from skyfauna.events import Reporter, some, track
from skyfauna.files import within_limit

if TYPE_CHECKING:
    import torch

_PACKAGE = Path(__file__).parent
# A wheel carries models/ inside the package. A checkout has it at the root.
MODELS = _PACKAGE / "models" if (_PACKAGE / "models").is_dir() else _PACKAGE.parents[1] / "models"

# Keys of a config.json that make transformers, timm or OpenCLIP load other code or weights.
_UNSAFE_KEYS = {
    *("auto_map", "trust_remote_code", "quantization_config", "transformers_weights"),
    *("base_model_name_or_path", "backbone", "use_pretrained_backbone"),
    *("hf_model_name", "timm_model_pretrained"),
}


@cache
def registry() -> dict[str, dict[str, Any]]:
    return tomllib.loads((MODELS / "registry.toml").read_text(encoding="utf-8"))


def downloaded(name: str) -> Path | None:
    """The folder that holds all of a model's files, if there is one."""
    from huggingface_hub import constants  # the rest of the library is slow to import

    entry = registry()[name]
    repo = "models--" + entry["repo"].replace("/", "--")
    snapshot = Path(constants.HF_HUB_CACHE, repo, "snapshots", entry["revision"])
    for folder in (imported_folder() / name, snapshot):
        if all((folder / file).is_file() for file in entry["files"]):
            return folder
    return None


def fetch(name: str, reporter: Reporter) -> Path:
    """The folder of a registry model. The network is used only for files not yet downloaded."""
    if folder := downloaded(name):
        return folder
    from huggingface_hub import constants, hf_hub_download
    from huggingface_hub.utils import disable_progress_bars

    entry = registry()[name]
    repo, files = entry["repo"], entry["files"]
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    disable_progress_bars()
    constants.HF_HUB_DISABLE_TELEMETRY = True  # else requests list the installed software
    stage = f"Downloading {repo} ({entry['download_mb']} MB, once)"
    try:
        for file in track(files, len(files), stage, reporter):
            path = hf_hub_download(repo, file, revision=entry["revision"])
    except Exception as error:  # the client lets its HTTP library's errors through
        raise UserError(
            f"The model {repo} could not be downloaded from huggingface.co "
            f"({type(error).__name__}). Its first use needs a network connection and "
            f"{entry['download_mb']} MB of disk. Check both and try again, or copy it from "
            "another computer with `models download`."
        ) from error
    return Path(path).parent


def forget(name: str) -> bool:
    """Delete the pinned revision of a downloaded model. Returns whether there was one."""
    from huggingface_hub import scan_cache_dir

    if (found := downloaded(name)) == imported_folder() / name:
        shutil.rmtree(found)
    elif found:
        scan_cache_dir().delete_revisions(registry()[name]["revision"]).execute()
    return bool(found)


def imported_folder() -> Path:
    given = os.environ.get("SKYFAUNA_MODELS")
    return Path(given) if given else platformdirs.user_data_path("skyfauna") / "models"


def imported_models() -> dict[str, Path]:
    return {
        file.parent.name: file.parent for file in sorted(imported_folder().glob("*/model.json"))
    }


def check_inert(folder: Path) -> None:
    """Refuse a model folder whose configuration would download files or run code."""

    def checked(values: dict[str, Any]) -> dict[str, Any]:
        for key, value in values.items():
            chosen = "implementation" in key and value not in ("eager", "sdpa")
            remote = isinstance(value, str) and re.match("hf.hub:|https?:", value)
            if value and (chosen or key in _UNSAFE_KEYS or (remote and "model" in key)):
                raise UserError(f"{file} asks for outside code or weights ({key}), and is refused.")
        return values

    for file in (file for file in folder.glob("*config.json") if file.name[0] != "."):
        try:
            json.loads(within_limit(file, 20).read_bytes(), object_hook=checked)
        except (ValueError, RecursionError) as error:
            raise UserError(f"{file} is damaged: {error}.") from error


def load_pretrained(folder: Path, model: Any, tokenizer: Any = None) -> Any:
    """Load a transformers `model` class from safetensors only, with its `tokenizer` if given."""
    import torch
    import transformers
    from safetensors import SafetensorError

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    check_inert(folder)
    local = {"local_files_only": True}
    try:
        loaded, report = model.from_pretrained(
            folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **local
        )
        if missing := report["missing_keys"]:
            raise ValueError(f"it has no weights for {some(sorted(missing))}")
        loaded.eval()
        return (loaded, tokenizer.from_pretrained(folder, **local)) if tokenizer else loaded
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        name = next(
            (n for n, e in registry().items() if "repo" in e and downloaded(n) == folder), ""
        )
        advice = f" To download it again, first run: skyfauna models remove {name}" if name else ""
        raise UserError(f"The model in {folder} cannot be loaded ({error}).{advice}") from error


@cache
def _cuda_works() -> bool:
    """Try a sum on the GPU, since torch also calls a card available that it has no kernels for."""
    import torch

    try:
        return torch.cuda.is_available() and bool(torch.ones(1, device="cuda").add(1).item())
    except RuntimeError:
        return False


def uses_gpu(device: str) -> bool:
    """Whether to run on a GPU. It avoids importing torch where there is no CUDA driver.

    This is for networks that also have an ONNX graph for the CPU. An Apple GPU is used only on
    request, because it compiles the network again for each image size.
    """
    if device != "auto":
        return device != "cpu" and bool(runtime(device))
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return _cuda_works()


def runtime(device: str) -> "tuple[torch.device, torch.dtype]":
    """The torch device, and the fastest floating-point type that its hardware supports."""
    import torch

    present = {"cuda": _cuda_works, "mps": torch.backends.mps.is_available}
    if device == "auto":
        device = next((name for name, there in present.items() if there()), "cpu")
    if device == "cpu":
        # Without these instructions bf16 is emulated, and far slower than fp32.
        has = torch.cpu.get_capabilities()
        native = has.get("amx_bf16") or has.get("avx512_bf16")
        return torch.device(device), torch.bfloat16 if native else torch.float32
    if not present[device]():
        raise UserError(f"--device {device} is not available on this computer, with this torch.")
    return torch.device(device), torch.float16
