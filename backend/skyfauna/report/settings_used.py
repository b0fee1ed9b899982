"""The settings that affected a survey, for its report."""

from skyfauna.report.words import Rows
from skyfauna.settings import (
    DetectSettings,
    FootprintSettings,
    LinkSettings,
    SearchSettings,
    Settings,
    options_of,
)
from skyfauna.survey.record import Values
from skyfauna.survey.survey import Survey

_IDLE = {"device", "cache", "cache_mb", "describe_with", "language_model"}
"""Settings that change no result, or that are listed only if they were used."""
_SAID_ELSEWHERE = {"find", "model", "threshold", "date"}
_OF_STS = {"neighbours", "distance", "hit", "restarts"}
_PLACES = {"area", "prior", "prior_field"}


def settings_used(survey: Survey, coarse: bool) -> Rows:
    """The settings that differ from the defaults. With `coarse`, none that reveal the place."""
    record, has_photos = survey.record, bool(len(survey.footprints))
    left_out = _IDLE | _SAID_ELSEWHERE | (_PLACES if coarse else set())
    left_out |= set() if (record.search or {}).get("strategy") == "sts" else _OF_STS
    stages: dict[type[Settings], Values | None] = {
        FootprintSettings: record.footprints if has_photos and not coarse else None,
        DetectSettings: record.detect,
        SearchSettings: record.search if survey.unvisited else None,
        LinkSettings: record.link if has_photos else None,
    }
    rows = [
        (one.metadata["option"].label, _in_words(value))
        for kind, values in stages.items()
        for one in options_of(kind)
        if one.name not in left_out
        and (value := (values or {}).get(one.name)) not in (None, [], (), one.default)
    ]
    asked, described = record.detect or {}, record.model and record.model.descriptions
    if described and asked.get("describe_with") and len(asked["describe"]) < len(described):
        rows.append(("Language model", asked["language_model"]))
    return rows


def _in_words(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "; ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
