"""Writing a taught model's folder, with a card that says what it is and how well it did."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from skyfauna import __version__
from skyfauna.detect.folder import (
    CARD,
    DESCRIPTION,
    GROUNDING_WEIGHTS,
    KINDS,
    TAUGHT_ON,
    Description,
    read_description,
)
from skyfauna.errors import UserError
from skyfauna.outputs import check_output, replacing


def check_model_output(folder: Path) -> None:
    check_output(folder / DESCRIPTION, ())
    if (folder / DESCRIPTION).exists():
        read_description(folder)  # it raises for another tool's file of that name
        return
    for name in (CARD, *GROUNDING_WEIGHTS):
        if (folder / name).exists():
            raise UserError(
                f"{folder} has a {name} of its own, which would be lost. Choose another folder."
            )


def expectation(description: Description) -> list[str]:
    return [
        f"On {figures['animals']:,} held-out animals of {name}: AP {figures['ap']:.2f}, precision "
        f"{figures['precision']:.2f}, recall {figures['recall']:.2f}, {figures['found']:,} counted."
        for name, figures in description.expected.items()
    ]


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
    """`write` puts the weights into a folder. `history` is sentences for the card."""
    scale = (
        f"{description.gsd_m:.3g} m a pixel"
        if description.gsd_m
        else "an unknown ground resolution"
    )
    taught = [
        f"Classes: {', '.join(f'`{name}`' for name in description.classes)}.",
        f"Taught on animals of about {description.length_px:.0f} pixels, at {scale}.",
    ]
    facts = [
        *(taught if description.classes else ()),
        f"Default threshold: {description.threshold}.",
        *history,
    ]
    with replacing(folder / DESCRIPTION) as scratch:
        scratch.write_text(description.text(), encoding="utf-8")
        write_card(scratch.parent, description.kind, "--model", facts)
        scratch.with_name(TAUGHT_ON).write_text(json.dumps(taught_on), encoding="utf-8")
        write(scratch.parent)
    for name in {name for names in KINDS.values() for name in names} - {*KINDS[description.kind]}:
        (folder / name).unlink(missing_ok=True)
