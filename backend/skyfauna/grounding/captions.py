"""The captions that prompt the network, and which of their tokens name each species."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skyfauna.errors import UserError
from skyfauna.geometry import Array

_OPENING = "Species that may be present: "


@dataclass(frozen=True)
class Caption:
    text: str
    species: list[int]
    """Indices into the Captioner's `names`."""
    tokens: Array
    """(species, token): whether the token is part of that species' name."""


@dataclass(frozen=True)
class Captioner:
    """Keyword captions, or with `descriptions` the paper's sentence captions (section 6.2)."""

    tokenizer: Any
    most_tokens: int
    names: Sequence[str]
    descriptions: Sequence[str] | None = None

    def of(self, species: Sequence[int]) -> Caption:
        """One caption for these species, however long it is."""
        text, spans = "" if self.descriptions is None else _OPENING, []
        for number in species:
            # A full stop or a question mark would split a name into two phrases.
            name = " ".join(re.sub(r"[.?_()\[\]]", " ", self.names[number]).split())
            spans.append((len(text), len(text) + len(name)))
            text += name + (". " if self.descriptions is None or number == species[-1] else ", ")
        if self.descriptions is not None:
            sentences = (
                re.sub(r"[\[\]]", " ", self.descriptions[n]).strip(" .\n") for n in species
            )
            text += "".join(f"{sentence}. " for sentence in dict.fromkeys(sentences) if sentence)
        offsets = self.tokenizer(text, return_offsets_mapping=True, verbose=False)["offset_mapping"]
        (starts, ends), within = np.array(offsets).T, np.array(spans)
        tokens = (starts >= within[:, :1]) & (ends <= within[:, 1:]) & (ends > starts)
        if not tokens.any(1).all():
            raise UserError(
                f"The name {self.names[species[tokens.any(1).argmin()]]!r} holds no word."
            )
        return Caption(text, list(species), tokens)

    def split(self, species: Sequence[int]) -> list[Caption]:
        """The fewest captions that hold every species, in order, within the token limit."""
        captions: list[Caption] = []
        for number in species:
            if captions and self._fits(longer := self.of([*captions[-1].species, number])):
                captions[-1] = longer
            elif self._fits(alone := self.of([number])):
                captions.append(alone)
            else:
                raise UserError(
                    f"The caption for {self.names[number]!r} has {alone.tokens.shape[1]} tokens, "
                    f"and the model reads {self.most_tokens}. Shorten its description."
                )
        return captions

    def _fits(self, caption: Caption) -> bool:
        return caption.tokens.shape[1] <= self.most_tokens
