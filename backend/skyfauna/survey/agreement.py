"""Agreement between reviewers, in the windows that more than one of them finished."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from geopandas import GeoDataFrame

from skyfauna.events import counted
from skyfauna.geometry import areas
from skyfauna.layers import schema
from skyfauna.layers.schema import BOX
from skyfauna.survey.conflicts import inside
from skyfauna.survey.survey import Survey


@dataclass(frozen=True)
class Agreement:
    windows: int
    counts: dict[str, int]
    """The number of animals that each person marked in those windows."""
    animals: int
    """Animals that at least one person marked."""
    agreed: int
    """Animals that everyone who finished their window marked, with any label."""

    @property
    def share(self) -> float:
        return self.agreed / self.animals if self.animals else 1.0

    def figures(self) -> dict[str, object]:
        return {**vars(self), "share": self.share}

    def in_words(self) -> str:
        each = ", ".join(f"{name} {count:,}" for name, count in self.counts.items())
        found = f"agreed on {self.agreed:,} of {counted(self.animals, 'animal')} ({self.share:.0%})"
        return f"In {counted(self.windows, 'window')} that more than one person checked, they " + (
            f"{found}. Their counts: {each}." if self.animals else "all saw no animal."
        )


def agreement_of(survey: Survey) -> Agreement | None:
    """Compare the windows as each person left them, so later decisions do not raise it."""
    review = survey.review
    ticks, history = review.finished, review.history
    ticks = ticks[ticks.groupby("window")["reviewer"].transform("nunique") > 1]
    if ticks.empty:
        return None
    detections = survey.keyed(survey.detections)
    ticks = _smallest(ticks, detections)
    # Use each person's last check made without seeing the others', or else their first.
    pairs = ticks[["window", "reviewer"]].reset_index(names="tick")
    pairs = pairs.merge(pairs, on="window")
    saw, own = (
        history.saw(pairs["tick_x"], pairs["tick_y"]),
        pairs["reviewer_x"] == pairs["reviewer_y"],
    )
    pairs = (
        pairs.assign(others=saw & ~own, own=saw & own).groupby("tick_x")[["others", "own"]].sum()
    )
    ticks = ticks.assign(
        others=pairs["others"], age=pairs["own"].where(pairs["others"] > 0, -pairs["own"])
    )
    ticks = ticks.sort_values(["others", "age"]).drop_duplicates(["window", "reviewer"])

    rows = review.by_animal(detections)
    places = rows.sort_values([*BOX, "shape"]).drop_duplicates("subject").set_index("subject")
    said = inside(places, ticks, detections).merge(
        rows[["subject", "status"]].reset_index(names="row"), left_on="animal", right_on="subject"
    )
    said = said[history.saw(said["tick"], said["row"])]
    said = said[history.holding(said.groupby(["animal", "tick"]).ngroup().set_axis(said["row"]))]
    marked = said[said["status"] == schema.ACCEPTED].drop_duplicates(["animal", "tick"])
    marked = marked.join(ticks[["window", "reviewer"]], "tick")
    by: pd.Series = marked.groupby(["window", "animal"]).size()
    people = ticks.groupby("window").size().reindex(by.index.get_level_values("window"))
    counts = marked["reviewer"].value_counts()
    return Agreement(
        ticks["window"].nunique(),
        {name: int(counts.get(name, 0)) for name in sorted(set(ticks["reviewer"]))},
        len(by),
        int((by.to_numpy() == people.to_numpy()).sum()),
    )


def _smallest(ticks: pd.DataFrame, detections: GeoDataFrame) -> pd.DataFrame:
    """Drop the tick of a whole image if its windows are ticked, so no animal counts twice."""
    windows = ticks.drop_duplicates("window")
    size = pd.Series(areas(windows[BOX].to_numpy(float)), windows.index).fillna(np.inf)
    pairs = inside(windows.dropna(subset="x0"), windows, detections)
    larger = pairs["tick"][size[pairs["tick"]].to_numpy() > size[pairs["animal"]].to_numpy()]
    return ticks[~ticks["window"].isin(windows["window"][larger])]
