"""Shipped model files, downloaded weights, and the device that runs them."""

import logging
import tomllib
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skyfauna.errors import UserError
from skyfauna.events import Reporter

if TYPE_CHECKING:
    import torch

_PACKAGE = Path(__file__).parent
# A wheel carries models/ inside the package. A checkout has it at the root.
MODELS = _PACKAGE / "models" if (_PACKAGE / "models").is_dir() else _PACKAGE.parents[1] / "models"


@cache
def registry() -> dict[str, dict[str, Any]]:
    return tomllib.loads((MODELS / "registry.toml").read_text(encoding="utf-8"))


def fetch(name: str, reporter: Reporter) -> Path:
    """The folder of a registry model. The network is used only for files not yet downloaded."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.utils import disable_progress_bars

    entry = registry()[name]
    repo, revision, files = entry["repo"], entry["revision"], entry["files"]
    paths = [try_to_load_from_cache(repo, file, revision=revision) for file in files]
    if not all(isinstance(path, str) for path in paths):
        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
        disable_progress_bars()
        stage = f"Downloading {repo} ({entry['download_mb']} MB, once)"
        try:
            paths = []
            for done, file in enumerate(files):
                reporter.progress(stage, done, len(files))
                paths.append(hf_hub_download(repo, file, revision=revision))
        except Exception as error:  # the client passes on the errors of whatever carries it
            raise UserError(
                f"The model {repo} could not be downloaded from huggingface.co "
                f"({type(error).__name__}). Its first use needs a network connection and "
                f"{entry['download_mb']} MB of disk."
            ) from error
        reporter.progress(stage, len(files), len(files))
    return Path(str(paths[0])).parent


def runtime(device: str) -> "tuple[torch.device, torch.dtype]":
    """The device, and the fastest precision that it has in hardware."""
    import torch

    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if device == "auto":
        device = next((name for name, there in present.items() if there), "cpu")
    if device == "cpu":
        # Without these instructions bf16 is emulated, and far slower than fp32.
        has = torch.cpu.get_capabilities()
        native = has.get("amx_bf16") or has.get("avx512_bf16")
        return torch.device(device), torch.bfloat16 if native else torch.float32
    if not present[device]:
        raise UserError(f"--device {device} is not available on this computer.")
    return torch.device(device), torch.float16
