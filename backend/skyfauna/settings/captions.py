"""Settings for the text that OpenWildlife and UniReID models read."""

import re
from dataclasses import dataclass

from skyfauna.errors import UserError
from skyfauna.settings.base import Settings, option


@dataclass(frozen=True, kw_only=True)
class EndpointSettings(Settings):
    """The user's own language model, which writes descriptions or clues."""

    describe_with: str | None = option(
        None,
        "Language model endpoint",
        "The URL of an OpenAI-compatible language model that writes the species descriptions or "
        "clues, such as http://localhost:11434/v1. It is sent the species names, and the key in "
        "SKYFAUNA_API_KEY if that is set.",
    )
    language_model: str = option(
        "gpt-4o-mini", "Language model", "The name of the model to use at that endpoint."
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
    """The text prompts of a UniReID model."""

    clue: tuple[str, ...] = option(
        (),
        "Clues",
        "For UniReID: four short phrases for features that tell individuals apart, such as "
        "'stripes on the flank'. With several species, start each phrase with the species name "
        "and a colon. Default: from the species table.",
    )


@dataclass(frozen=True, kw_only=True)
class CaptionSettings(EndpointSettings):
    """The text prompts of an OpenWildlife model."""

    captions: str = option(
        "auto",
        "Captions",
        "For openwildlife models: the form of the text prompt. keyword gives only the species "
        "names, and sentence adds a description of each. auto uses the form that the model was "
        "trained on, or sentence if you give descriptions.",
        choices=("auto", "keyword", "sentence"),
    )
    describe: tuple[str, ...] = option(
        (),
        "Descriptions",
        "For openwildlife models: what each species looks like from above, such as 'gull: grey "
        "wings, white head'. Default: from the species table.",
    )
