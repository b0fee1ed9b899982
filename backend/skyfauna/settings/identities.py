"""Settings for recognising individuals."""

from dataclasses import dataclass
from pathlib import Path

from skyfauna.errors import UserError
from skyfauna.settings.base import device_option, option
from skyfauna.settings.captions import ClueSettings


@dataclass(frozen=True, kw_only=True)
class IdentifySettings(ClueSettings):
    """How new pictures (queries) are compared with the catalogue (gallery)."""

    species: str = option(
        "animal",
        "Species",
        "The English name of the catalogue's species. A UniReID model uses it to look up its "
        "clues.",
        advanced=False,
    )
    ranks: int = option(
        10,
        "Candidates",
        "The number of likely individuals to list per picture.",
        low=1,
        high=10_000,
    )
    # The default is a guess.
    new_share: float = option(
        0.3,
        "Expected fraction of new individuals",
        "The fraction of the pictures that you expect to show animals not yet in the catalogue.",
        low=0,
        high=0.99,
    )
    unireid: Path | None = option(
        None,
        "UniReID model",
        "The folder of a UniReID model that you trained. It is used along with the usual "
        "comparisons of pattern and colour.",
    )
    triplet: tuple[str, ...] = option(
        (),
        "Support triplet",
        "For UniReID: three example pictures, two of one individual and then one of another. "
        "Default: chosen from the catalogue.",
    )
    device: str = device_option()

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.triplet) not in (0, 3):
            raise UserError(
                "Give --triplet three times: two pictures of one individual, then one of another."
            )
        if not self.unireid and (self.triplet or self.clue or self.describe_with):
            raise UserError(
                "--clue, --triplet and --describe-with need a UniReID model. Give one with "
                "--unireid."
            )
