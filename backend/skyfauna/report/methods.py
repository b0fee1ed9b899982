"""The methods paragraph, from what a survey recorded of itself."""

from typing import Any

from skyfauna import __version__
from skyfauna.survey.count import Total
from skyfauna.survey.record import Record, sweep_in_words


def methods(record: Record, total: Total | None, facts: dict[str, Any]) -> str:
    said = [f"Imagery was analysed with Skyfauna {record.version or __version__}."]
    if facts["photos"]:
        how = ", and aligned where they overlap" if facts["aligned"] else ""
        said.append(f"{facts['photos']:,} photos were placed from their recorded poses{how}.")
    if facts["gsd_m"]:
        said.append(f"The median ground resolution was {100 * facts['gsd_m']:.2g} cm per pixel.")
    if model := record.model:
        names = (record.detect or {}).get("find")
        asked = f", asked for {' and '.join(f'“{name}”' for name in names)}," if names else ""
        said.append(
            f"Animals were detected by the model {model.name} ({model.hash[:12]}){asked} "
            f"at a score threshold of {model.threshold:.2g}."
        )
    else:
        said.append("The detections came from another source.")
    if sweep := record.sweep:
        said.append(sweep_in_words(sweep))
    if (search := record.search) and facts["unvisited"]:
        said.append(
            f"Images were chosen by the {search['strategy']} search, with seed {search['seed']}."
        )
    said.append(
        f"A person reviewed {facts['reviewed']:,} of the {facts['detections']:,} detections."
    )
    if record.link:
        looks = ", and appearance where it helped" if record.link["appearance"] else ""
        said.append(
            "Sightings were linked into individuals by one probabilistic association over "
            f"position, time and absence{looks}."
        )
    if total:
        said.append(f"The total is from {total.method}.")
        if audit := total.details.get("audit"):
            said.append(f"It is corrected by a full check of {audit['images']:,} random images.")
        if share := total.details.get("settings", {}).get("availability"):
            said.append(f"It is divided by an availability of {share:g}.")
    return " ".join(said)
