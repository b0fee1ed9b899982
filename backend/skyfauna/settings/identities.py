"""Settings for recognising individuals."""

from dataclasses import dataclass
from pathlib import Path

from skyfauna.errors import UserError
from skyfauna.settings.base import device_option, option
from skyfauna.settings.captions import ClueSettings


@dataclass(frozen=True, kw_only=True)
class IdentifySettings(ClueSettings):
    """How queries are compared with known individuals."""

    species: str = option(
        "animal",
        "Species",
        "In English. A catalogue holds one species, and UniReID takes its clues from the name.",
        advanced=False,
    )
    ranks: int = option(10, "Candidates", "Individuals listed for each query.", low=1, high=10_000)
    new_share: float = option(
        0.3,
        "Share of new individuals",
        "How many of the queries you expect to be of animals that are not in the gallery.",
        low=0,
        high=0.99,
    )
    unireid: Path | None = option(
        None,
        "UniReID model",
        "A folder from train --kind unireid, whose embedding joins the usual cues.",
    )
    triplet: tuple[str, ...] = option(
        (),
        "Support triplet",
        "For UniReID: two pictures of one individual, then one of another. Default: from the "
        "gallery.",
    )
    device: str = device_option()

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.triplet) not in (0, 3):
            raise UserError("Give --triplet three times: one individual twice, and then another.")
        if not self.unireid and (self.triplet or self.clue or self.describe_with):
            raise UserError("Clues and a triplet guide a UniReID model. Give one with --unireid.")
