"""A Darwin Core Archive, with an event core, an occurrence extension and EML metadata for GBIF."""

import os
import re
import zipfile
from collections.abc import Mapping
from datetime import date
from pathlib import Path

import jinja2
import pandas as pd

from skyfauna import __version__
from skyfauna.events import Findings, Reporter, counted
from skyfauna.export.darwin import occurrences, recorded_by
from skyfauna.export.effort import absences, events, images_seen
from skyfauna.files import storable
from skyfauna.outputs import replacing
from skyfauna.settings import ExportSettings
from skyfauna.survey.site import site_of
from skyfauna.survey.survey import Survey
from skyfauna.tables import write_csv

_LICENCES = {
    "CC0": ("Public Domain (CC0 1.0)", "publicdomain/zero/1.0"),
    "CC-BY": ("Creative Commons Attribution (CC-BY) 4.0 License", "licenses/by/4.0"),
    "CC-BY-NC": (
        "Creative Commons Attribution Non Commercial (CC-BY-NC) 4.0 License",
        "licenses/by-nc/4.0",
    ),
}
_CONTROLS = r"[\x00-\x1f]+"  # a line break in a cell would end the row for some readers
_NOT_XML = r"[\x00-\x08\x0b\x0c\x0e-\x1f]"
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("skyfauna.export"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_archive(
    survey: Survey,
    animals: pd.DataFrame,
    names: Mapping[str, str],
    about: str,
    output: Path,
    settings: ExportSettings,
    reporter: Reporter,
) -> Findings:
    """`names` maps every label that was searched for to its scientific name, or to ""."""
    seen = images_seen(survey, settings)
    effort = events(seen, about, settings)
    present = occurrences(survey, animals, names, settings)
    present.insert(0, "eventID", animals["image"].map(seen["event"]))
    absent = absences(survey, seen, effort, names, settings)
    records = pd.concat([present, absent], ignore_index=True)
    records = records.assign(
        organismQuantity=records["individualCount"], organismQuantityType="individuals"
    )
    tables = {"Event": effort, "Occurrence": records}
    days = sorted({time[:10] for time in seen["time"] if time})
    taxa = sorted(set(filter(None, names.values())))
    facts = {
        "id": effort["eventID"].iloc[0],
        "title": settings.title or f"Aerial survey of {', '.join(taxa or names) or 'wildlife'}",
        "organisation": settings.organisation or site_of(survey).organisation,
        "people": [*filter(None, recorded_by(survey, settings).split(" | "))],
        "licence": _LICENCES.get(settings.licence),
        "today": date.today(),
        "days": days,
        "taxa": taxa,
        "bounds": effort[["decimalLongitude", "decimalLatitude"]].agg(["min", "max"]),
        "about": about,
        "model": survey.record.model and Path(survey.record.model.name).name,
        "version": __version__,
    }
    with (
        replacing(output) as scratch,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as zipped,
    ):
        for kind, rows in tables.items():
            write_csv(rows.replace(_CONTROLS, " ", regex=True), part := scratch.with_suffix(".csv"))
            zipped.write(part, f"{kind.lower()}.csv")
            part.unlink()
        ending = os.linesep.encode("unicode_escape").decode()
        for name, values in (
            ("meta.xml", {"tables": tables, "ending": ending}),
            ("eml.xml", facts),
        ):
            zipped.writestr(
                name, storable(re.sub(_NOT_XML, " ", _TEMPLATES.get_template(name).render(values)))
            )
    wanted = {"--licence": facts["licence"], "--organisation": facts["organisation"]}
    if missing := [flag for flag, given in wanted.items() if not given]:
        reporter.warning(f"GBIF needs {' and '.join(missing)}, here or when you publish.")
    summary = (
        f"Exported {counted(len(present), 'animal')} and {counted(len(absent), 'absence')} in "
        f"{counted(len(effort), 'event')}."
    )
    return [summary], {"rows": len(present), "absences": len(absent), "events": len(effort)}
