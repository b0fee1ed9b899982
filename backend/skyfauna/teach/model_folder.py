"""Write a taught model's folder, with a model card that says what it is and how well it did."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from skyfauna import __version__
from skyfauna.detect.folder import CARD, DESCRIPTION, TAUGHT_ON, Description, read_description
from skyfauna.detect.kinds import KINDS
from skyfauna.detect.openwildlife import OpenWildlife
from skyfauna.errors import UserError
from skyfauna.outputs import check_output, replacing


def check_model_output(folder: Path) -> None:
    """Refuse a folder in which saving a model would overwrite other files."""
    check_output(folder / DESCRIPTION, ())
    if (folder / DESCRIPTION).exists():
        read_description(folder)  # raises if the file belongs to another tool
        return
    for name in (CARD, *OpenWildlife.weights):
        if (folder / name).exists():
            raise UserError(
                f"{folder} has a {name} of its own, which would be lost. Choose another folder."
            )


def write_card(folder: Path, kind: str, flag: str, facts: Sequence[str]) -> None:
    lines = [
        f"# A Skyfauna model ({kind})",
        "",
        f"Made with Skyfauna {__version__}. Use it as `{flag} FOLDER`.",
        "",
        *(f"- {sentence}" for sentence in facts),
        "",
        "Check it before you rely on it for imagery unlike what it learnt from.",
    ]
    (folder / CARD).write_text("\n".join(lines) + "\n", encoding="utf-8")


def save_model(
    folder: Path,
    description: Description,
    write: Callable[[Path], None],
    history: Sequence[str],
    taught_on: Mapping[str, object],
) -> None:
    """`write` puts the weights into a folder. `history` holds sentences for the model card."""
    facts = [f"Default threshold: {description.threshold}.", *history]
    if description.classes:
        gsd_m = description.gsd_m
        scale = f"{gsd_m:.3g} m per pixel" if gsd_m else "an unknown ground resolution"
        facts[:0] = [
            f"Classes: {', '.join(f'`{name}`' for name in description.classes)}.",
            f"Taught on animals of about {description.length_px:.0f} pixels, at {scale}.",
        ]
    with replacing(folder / DESCRIPTION) as scratch:
        scratch.write_text(description.text(), encoding="utf-8")
        write_card(scratch.parent, description.kind, "--model", facts)
        scratch.with_name(TAUGHT_ON).write_text(json.dumps(taught_on), encoding="utf-8")
        write(scratch.parent)
    others = {name for kind in KINDS.values() for name in kind.weights}
    for name in others.difference(KINDS[description.kind].weights):
        (folder / name).unlink(missing_ok=True)
