"""How far a check has come, whether it may stop, and the words for that."""

import math
from dataclasses import dataclass
from typing import Any

from skyfauna.estimate.interval import Estimate
from skyfauna.events import counted

CHECKING, STOP, COMPLETE = "checking", "stop", "complete"

# All are guesses.
_LEAST_SHARE = 0.4  # of the precision: checking further is lost beside the doubt of the links
_FEW_ANIMALS = 5  # an interval as narrow as this many animals takes most of the windows
_FEW_WINDOWS = 50  # hardly more than an interval needs in any case
_NEARLY_ALL = 0.9  # of the windows
_NARROWING = 1.6  # the sample grows as the interval narrows, to this power. It is 2 if it is large
_POOR, _ENOUGH_ANIMALS, _WORTH_WINDOWS = 0.3, 40, 150  # corrections per animal; animals; windows


def is_precise(check: Estimate, whole: Estimate, other: float, precision: float) -> bool:
    """`other` is the reach that linking and sampling the ground leave, which no window narrows."""
    own = precision if other >= precision else _LEAST_SHARE * precision
    return whole.reach <= precision or check.reach <= own


def windows_needed(reach: float, precision: float, checked: int, windows: int) -> int:
    """In all, about."""
    if not precision or not math.isfinite(reach) or not 0 < checked < windows:
        return windows
    slack = (1 / checked - 1 / windows) * (precision / max(reach, 1e-9)) ** _NARROWING
    return max(round(1 / (slack + 1 / windows)), checked + 1)


def everything_is_quicker(total: float, precision: float, needed: int, windows: int) -> bool:
    few = total * precision < _FEW_ANIMALS or windows <= _FEW_WINDOWS
    return few or needed >= _NEARLY_ALL * windows


def relearning_would_help(corrections: int, animals: int, checked: int, left: int) -> bool:
    """A new model begins a new sample, so what is left must be well more than what is done."""
    poor = animals >= _ENOUGH_ANIMALS and corrections > _POOR * animals
    return poor and left > max(2 * checked, _WORTH_WINDOWS)


@dataclass(frozen=True)
class Progress:
    state: str
    precision: float
    windows: int
    """That have been checked."""
    windows_left: int = 0
    minutes_left: float | None = None
    estimate: Estimate | None = None
    everything: bool = False
    relearn: bool = False
    occasion: str | None = None
    """Its name, if the survey has several."""
    waiting_for: tuple[str, ...] = ()
    """The reviewers whose shares are not in this copy yet."""
    draft: float | None = None

    def words(self) -> list[str]:
        target, got = f"±{100 * self.precision:.3g}%", self.estimate
        said = [f"Occasion {self.occasion}."] if self.occasion else []
        if self.waiting_for:
            others = " and ".join(self.waiting_for)
            return [f"You can stop: your share is done. Merge it with the work of {others}."]
        if self.state == COMPLETE:
            return [*said, "You can stop: every window has been checked."]
        if self.state == STOP and got:
            said.append(f"You can stop: the count is within ±{got.reach:.1%}.")
            if got.reach > self.precision:
                said.append(
                    f"More windows would not bring it to {target}. The rest of the doubt is in "
                    "which sightings are one animal, or in ground that was not surveyed."
                )
            return said
        if self.everything and self.precision:
            said.append(f"{target} would take nearly every window, so check them all.")
        elif not self.everything:
            said.append(
                f"Now ±{got.reach:.1%}, and {target} is wanted."
                if got and got.total
                else f"{target} is wanted."
            )
        left = f"{'' if self.everything else 'About '}{counted(self.windows_left, 'window')} left"
        if self.minutes_left is not None:
            left += f": about {counted(math.ceil(self.minutes_left), 'minute')} at your pace"
        said.append(f"{left}.")
        if self.relearn:
            said.append("The detector makes many mistakes here. Learning would shorten the rest.")
        return said

    def figures(self) -> dict[str, Any]:
        got, names = (
            self.estimate,
            "state precision windows windows_left minutes_left everything relearn draft",
        )
        figures = dict.fromkeys(("total", "low", "high")) | (got.figures() if got else {})
        figures["reached"] = got.reach if got and math.isfinite(got.reach) else None
        return figures | {name: getattr(self, name) for name in names.split()}
