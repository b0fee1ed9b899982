"""What every command returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from skyfauna.survey.survey import Survey


@dataclass(frozen=True)
class Result:
    summary: list[str]
    """The outcome in sentences, for a person."""
    figures: dict[str, Any] = field(default_factory=dict)
    """The outcome as values, for a program."""
    output: Path | None = None
    layers: list[str] = field(default_factory=list)
    """The output's layers that are worth putting on a map, the topmost first."""
    survey: "Survey | None" = None
