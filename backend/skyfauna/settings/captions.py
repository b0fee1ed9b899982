"""Settings for the text that OpenWildlife and UniReID models read."""

import re
from dataclasses import dataclass

from skyfauna.errors import UserError
from skyfauna.settings.base import Settings, option


@dataclass(frozen=True, kw_only=True)
class EndpointSettings(Settings):
    """The user's own language model."""

    describe_with: str | None = option(
        None,
        "Language model endpoint",
        "An OpenAI-compatible URL, such as http://localhost:11434/v1, that writes the "
        "descriptions or clues. It is sent the species' names, and any key in SKYFAUNA_API_KEY.",
    )
    language_model: str = option(
        "gpt-4o-mini", "Language model", "The model's name at that endpoint."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        # The address is stored with the results, so it must hold no secret.
        if self.describe_with and not re.fullmatch(r"https?://[^@?#\s]+", self.describe_with):
            raise UserError(
                "--describe-with must be an http or https address, with no password or query. "
                "Put a key in SKYFAUNA_API_KEY."
            )


@dataclass(frozen=True, kw_only=True)
class ClueSettings(EndpointSettings):
    """Only UniReID models read these."""

    clue: tuple[str, ...] = option(
        (),
        "Clues",
        "For UniReID: four short phrases that tell individuals apart, such as 'stripes on the "
        "flank'. With several species, begin each with its name and a colon. Default: from the "
        "species table.",
    )


@dataclass(frozen=True, kw_only=True)
class CaptionSettings(EndpointSettings):
    """Only openwildlife models read these."""

    captions: str = option(
        "auto",
        "Captions",
        "For openwildlife models. keyword lists the species, and sentence also describes them. "
        "auto is the kind that the model was trained on, or sentence if descriptions are given.",
        choices=("auto", "keyword", "sentence"),
    )
    describe: tuple[str, ...] = option(
        (),
        "Descriptions",
        "What a species looks like from above, as in 'gull: grey wings, white head'. Default: "
        "from the species table.",
    )
