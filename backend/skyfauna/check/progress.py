"""A check's stopping rule, its forecast of the work left, and its messages to the reviewer."""

import math
from dataclasses import dataclass
from typing import Any

from skyfauna.estimate.interval import Estimate
from skyfauna.events import counted

CHECKING, STOP, COMPLETE = "checking", "stop", "complete"

# All are guesses.
_NEGLIGIBLE_SHARE = 0.4  # of the precision. Below it, the uncertainty of linking dominates
_FEW_ANIMALS = 5  # animals. A half-width under this takes most of the windows
_FEW_WINDOWS = 50  # windows. An interval needs nearly this many in any case
_NEARLY_ALL = 0.9  # share of the windows
_SAMPLE_SIZE_POWER = 1.6  # sample size grows as 1 / half-width to this power. 2 in large samples
_POOR_ERROR_RATE = 0.3  # corrections per animal, above which learning again is offered
_MIN_ANIMALS_TO_LEARN = 40  # animals in the checked windows
_MIN_WINDOWS_LEFT = 150  # windows. With fewer left, learning again saves too little


def is_precise(check: Estimate, whole: Estimate, other: float, precision: float) -> bool:
    """The stopping rule. `check` has the check's uncertainty alone, and `whole` has all of it.

    `other` is the relative half-width from linking and from sampling the ground. No window can
    narrow that part.
    """
    own = precision if other >= precision else _NEGLIGIBLE_SHARE * precision
    return whole.reach <= precision or check.reach <= own


def windows_needed(reach: float, precision: float, checked: int, windows: int) -> int:
    """A forecast of the total windows needed, from the relative half-width so far, `reach`."""
    if not precision or not math.isfinite(reach) or not 0 < checked < windows:
        return windows
    slack = (1 / checked - 1 / windows) * (precision / max(reach, 1e-9)) ** _SAMPLE_SIZE_POWER
    return max(round(1 / (slack + 1 / windows)), checked + 1)


def everything_is_quicker(total: float, precision: float, needed: int, windows: int) -> bool:
    """Whether to ask for every window, as the precision would take nearly all of them."""
    few = total * precision < _FEW_ANIMALS or windows <= _FEW_WINDOWS
    return few or needed >= _NEARLY_ALL * windows


def relearning_would_help(corrections: int, animals: int, checked: int, left: int) -> bool:
    """A new model starts a new sample, so far more windows must be left than are done."""
    poor = animals >= _MIN_ANIMALS_TO_LEARN and corrections > _POOR_ERROR_RATE * animals
    return poor and left > max(2 * checked, _MIN_WINDOWS_LEFT)


@dataclass(frozen=True)
class Progress:
    state: str
    precision: float
    windows: int
    """How many have been checked."""
    windows_left: int = 0
    minutes_left: float | None = None
    estimate: Estimate | None = None
    everything: bool = False
    """Whether every window is to be checked."""
    relearn: bool = False
    """Whether to offer to learn from the checked windows and detect again."""
    occasion: str | None = None
    """The name of the occasion being checked, if the survey has several."""
    waiting_for: tuple[str, ...] = ()
    """Reviewers whose windows have not been merged into this copy yet."""
    draft: float | None = None
    """The total from the detections alone."""

    def words(self) -> list[str]:
        target, got = f"±{100 * self.precision:.3g}%", self.estimate
        lines = [f"Occasion {self.occasion}."] if self.occasion else []
        if self.waiting_for:
            others = " and ".join(self.waiting_for)
            return [f"You can stop: your share is done. Merge it with the work of {others}."]
        if self.state == COMPLETE:
            return [*lines, "You can stop: every window has been checked."]
        if self.state == STOP and got:
            lines.append(f"You can stop: the count is within ±{got.reach:.1%}.")
            if got.reach > self.precision:
                lines.append(
                    f"More windows would not bring it to {target}. The remaining uncertainty is in "
                    "which sightings are the same animal, or in ground that was not surveyed."
                )
            return lines
        if self.everything and self.precision:
            lines.append(f"{target} would take nearly every window, so check them all.")
        elif not self.everything:
            lines.append(
                f"Now ±{got.reach:.1%}, and {target} is wanted."
                if got and got.total
                else f"{target} is wanted."
            )
        left = f"{'' if self.everything else 'About '}{counted(self.windows_left, 'window')} left"
        if self.minutes_left is not None:
            left += f": about {counted(math.ceil(self.minutes_left), 'minute')} at your pace"
        lines.append(f"{left}.")
        if self.relearn:
            lines.append("The detector makes many mistakes here. Learning would shorten the rest.")
        return lines

    def figures(self) -> dict[str, Any]:
        got = self.estimate
        names = "state precision windows windows_left minutes_left everything relearn draft"
        figures = dict.fromkeys(("total", "low", "high")) | (got.figures() if got else {})
        figures["reached"] = got.reach if got and math.isfinite(got.reach) else None
        return figures | {name: getattr(self, name) for name in names.split()}
