"""Queries, from pictures or from a survey, and the individuals that each may show."""

import hashlib
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import PIL.Image

from skyfauna.descriptions import clues_of
from skyfauna.errors import ImageError, UserError
from skyfauna.events import Findings, Reporter, some, track
from skyfauna.files import Location, existing, relative
from skyfauna.geometry import Array
from skyfauna.identify.adaptation import adapted
from skyfauna.identify.comparison import Comparison
from skyfauna.identify.embedding import Embed
from skyfauna.identify.index import MOST_PICTURES, Profiles
from skyfauna.identify.matches import NEW, UNSURE, confirmed_in, with_confirmed
from skyfauna.identify.portraits import PORTRAIT_PX, Herd, read_gallery, read_portrait
from skyfauna.identify.probabilities import Weights
from skyfauna.identify.unireid_embedding import guided
from skyfauna.imagery.folders import image_files
from skyfauna.layers import schema
from skyfauna.layers.reader import LAYER_SUFFIXES, Source
from skyfauna.outputs import replacing
from skyfauna.settings import IdentifySettings
from skyfauna.survey.pictures import Sources, around
from skyfauna.survey.reader import open_survey

_MARGIN = 0.05  # added around a detection, as a share of its box. A guess


@dataclass(frozen=True)
class _Known:
    comparison: Comparison
    weights: Weights
    individuals: Array
    files: list[str]


def matches_of(
    gallery: Path, queries: Location, output: Path, settings: IdentifySettings, reporter: Reporter
) -> pd.DataFrame:
    """Each query's ranked candidates, keeping what was confirmed in an earlier `output`."""
    earlier = _confirmed_before(output)
    herd = Herd(settings.species, read_gallery(gallery))
    if len(herd.files) > MOST_PICTURES:
        raise UserError(f"{gallery} is over the limit of {MOST_PICTURES:,} pictures. Split it.")
    asked = _queries(queries, output, gallery, reporter)
    if lost := sorted(set(earlier["picture"]) - set(asked["picture"])):
        raise UserError(
            f"{output} holds confirmed matches for other queries, which would be lost: "
            f"{some([Path(picture).name for picture in lost])}. Choose another name."
        )
    unireid = unireid_for(herd, settings, reporter)
    with closing(Profiles(settings.device, unireid, reporter)) as profiles:
        known = _known(herd, gallery, profiles, reporter)
        rows = pd.concat(
            _ranked(row, known, profiles, settings)
            for _, row in track(asked.iterrows(), len(asked), "Identifying", reporter)
        ).reset_index(drop=True)
    return with_confirmed(rows, earlier)


def _confirmed_before(output: Path) -> pd.DataFrame:
    """Running again into the same file keeps the matches that a person confirmed."""
    if output.exists() and output.stat().st_size:
        try:
            return confirmed_in(output)
        except UserError as error:
            raise UserError(f"{error} It would be lost. Choose another name.") from error
    if (
        sheet := output.with_suffix(".html")
    ).exists() and b"<title>Matches<" not in sheet.read_bytes():
        raise UserError(f"{sheet} would be lost to the contact sheet. Choose another name.")
    return pd.DataFrame(columns=["picture", "who"])


def _queries(source: Location, output: Path, gallery: Path, reporter: Reporter) -> pd.DataFrame:
    """One row per `query`, with its `picture` or else a `problem`."""
    path = existing(Source.of(source).path)
    if path.suffix.lower() in LAYER_SUFFIXES:
        rows = _cropped(source, output.resolve().with_name(f"{output.stem}-pictures"), reporter)
    else:
        root = path.resolve() if path.is_dir() else path.parent.resolve()
        own = gallery.resolve()
        files = [Path(file) for file in image_files(path)]
        files = [f for f in files if root.is_relative_to(own) or not f.is_relative_to(own)]
        rows = [{"query": relative(str(f), root), "picture": str(f)} for f in files]
    if not rows:
        raise UserError(f"{path} holds nothing to identify.")
    return pd.DataFrame(rows, columns=["query", "picture", "problem"], dtype=str)


def _cropped(source: Location, folder: Path, reporter: Reporter) -> list[dict[str, str]]:
    """Crops are kept, so that confirmed ones can join the catalogue."""
    survey = open_survey(source)
    found = survey.detections
    found = found[found["status"] != schema.REJECTED]
    cut, rows = partial(around, margin=_MARGIN, most_px=PORTRAIT_PX), {}
    for row, rgb in Sources(survey).cut_out(found, cut, "Cutting out", reporter):
        rows[row] = {"query": str(found["id"][row])}
        if isinstance(rgb, str):
            rows[row]["problem"] = f"{Path(found['image'][row]).name}: {rgb}"
            continue
        digest = hashlib.sha256(rgb.tobytes()).hexdigest()[:10]
        file = folder / f"{Path(found['image'][row]).stem[:60]}-{digest}.png"
        with replacing(file) as scratch:
            PIL.Image.fromarray(rgb).save(scratch)
        rows[row]["picture"] = str(file)
    return [rows[row] for row in found.index]


def unireid_for(
    herd: Herd, settings: IdentifySettings, reporter: Reporter
) -> tuple[Embed, str] | None:
    """UniReID's embedding function and cache key, if the settings name a model."""
    if not settings.unireid or not herd.files:
        return None
    clues = clues_of([settings.species], settings)[settings.species]
    drawn = settings.triplet or herd.triplet(np.random.default_rng(0))
    triplet = [read_portrait(str(file)) for file in drawn]
    return guided(settings.unireid, clues, triplet, settings.device, reporter)


def _known(herd: Herd, folder: Path, profiles: Profiles, reporter: Reporter) -> _Known | None:
    features, kept, bad = {}, [], []
    for file in track(herd.files, len(herd.files), "Indexing the gallery", reporter):
        try:
            features[file] = profiles.of(read_portrait(file))
        except ImageError as error:
            bad.append(str(error))
        kept.append(file in features)
    if unseen := sorted(set(herd.pictures) - set(herd.names[kept])):
        raise UserError(
            f"No picture of {some(unseen)} can be read, so it would seem new. {bad[0]}."
        )
    if bad:
        reporter.warning(f"These gallery pictures are left out. {some(bad)}.")
    if not features:
        return None
    who, individuals = pd.factorize(herd.names[kept])
    return _Known(*adapted([*features.values()], who, folder, reporter), individuals, [*features])


def _ranked(
    query: pd.Series, known: _Known | None, profiles: Profiles, settings: IdentifySettings
) -> pd.DataFrame:
    row = dict.fromkeys(["rank", "individual", "score", "answer", "new"]) | query.to_dict()
    if pd.notna(query["problem"]):
        return pd.DataFrame([row])
    try:
        rgb = read_portrait(query["picture"])
    except ImageError as error:
        return pd.DataFrame([row | {"problem": error.cause}])
    if not known:
        return pd.DataFrame([row | {"answer": NEW, "new": 1.0}])
    evidence = known.comparison.evidence(profiles.of(rgb))
    decision = known.weights.decision(evidence, settings.new_share)
    best = decision.scores.head(settings.ranks)
    names = known.individuals[best.index]
    answer = NEW if decision.is_new else names[0] if decision.is_named else UNSURE
    ranks = {"rank": np.arange(len(best)) + 1, "individual": names, "score": best.to_numpy()}
    likest = [known.files[picture] for picture in evidence.picture[best.index]]
    return pd.DataFrame(row | ranks | {"answer": answer, "new": decision.new, "likest": likest})


def outcome_of(firsts: pd.DataFrame, output: Path, reporter: Reporter) -> Findings:
    failed = firsts.dropna(subset="problem")
    if len(failed):
        causes = (failed["query"] + ": " + failed["problem"]).tolist()
        reporter.warning(f"These queries have no answer. {some(causes)}.")
    new, unsure = ((firsts["answer"] == answer).sum() for answer in (NEW, UNSURE))
    matched, sheet = len(firsts) - len(failed) - new - unsure, output.with_suffix(".html")
    figures = {"matched": matched, "new": new, "unsure": unsure, "failed": len(failed)}
    summary = [
        f"{len(firsts):,} queries: "
        + ", ".join(f"{n:,} {name}" for name, n in figures.items())
        + ".",
        f"Look at {sheet}, fill in the column confirmed, and run catalogue.",
    ]
    whole = {name: int(n) for name, n in figures.items()} | {"sheet": str(sheet.absolute())}
    return summary, whole
