"""Read the tensors of an mmengine checkpoint without running any code that its pickle names."""

from collections import OrderedDict
from pathlib import Path

import torch
from torch import Tensor

from skyfauna.errors import UserError
from skyfauna.files import within_limit

MAX_CHECKPOINT_MB = 20_000  # a guess, far above 172 million weights with their optimiser's state


class _Inert:
    """Replaces every class and function in the checkpoint's metadata, and stores nothing."""

    def __new__(cls, *_: object) -> "_Inert":
        return super().__new__(cls)

    def __setstate__(self, state: object) -> None:
        pass


class _InertMapping:
    """Replaces dict subclasses, since torch's restricted unpickler fills only plain mappings."""

    def __new__(cls, *_: object) -> OrderedDict[object, object]:  # type: ignore[misc]
        return OrderedDict()


def read_tensors(path: Path) -> dict[str, Tensor]:
    within_limit(path, MAX_CHECKPOINT_MB)
    try:
        stand_ins = [
            (_InertMapping if name.lower().endswith("dict") else _Inert, name)
            for name in torch.serialization.get_unsafe_globals_in_checkpoint(path)
        ]
        with torch.serialization.safe_globals(stand_ins):  # type: ignore[arg-type]
            content = torch.load(path, "cpu", weights_only=True, mmap=True)
        tensors = content.get("state_dict", content)
        return {name.removeprefix("module."): value.float() for name, value in tensors.items()}
    except Exception as error:  # a damaged pickle can fail in any way
        raise UserError(
            f"{path} is damaged, is not a PyTorch checkpoint of weights, or asks to run code "
            f"({type(error).__name__}). Nothing in it was run."
        ) from error
