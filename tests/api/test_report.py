"""The report to sign, and the site details that a survey keeps for it."""

import base64
import re
import shutil
from html import unescape
from xml.dom import minidom

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from PIL.JpegImagePlugin import JpegImageFile

from helpers import UTM, Heard, coco, field, photo, raster, read
from skyfauna import api
from skyfauna.errors import UserError
from skyfauna.report.settings_used import settings_used
from skyfauna.settings import (
    AuditSettings,
    DetectSettings,
    EstimateSettings,
    ExportSettings,
    FootprintSettings,
    ReportSettings,
    SiteSettings,
)
from skyfauna.survey.record import Model
from skyfauna.survey.site import site_of

WEST, EAST, PUP = "=West <b>1", 'The "Cove" $a$', "<i>'pup'"
SITE, DAYS = '=1+1 </title><script>"x"', ("2025-02-01", "2026-02-01")
SEAL = DetectSettings(find="seal", tile=400)
# Per day and beach: pups that the detector finds, pups that it misses, cows, and red rocks.
ANIMALS = {(0, WEST): (4, 1, 2, 0), (0, EAST): (2, 0, 1, 1), (1, WEST): (5, 1, 3, 2)}
ANIMALS[1, EAST] = 6, 3, 2, 0


@pytest.fixture
def folder(tmp_path, blobs):
    """Two mosaics of 40 by 20 m with two beaches each, counted and described."""
    true = []
    for n, day in enumerate(DAYS):
        drawn = []
        for left, beach in ((0, WEST), (400, EAST)):
            kinds = np.repeat([PUP, "missed", "cow", "rock"], ANIMALS[n, beach])
            for k, kind in enumerate(kinds):
                x, y = left + 30 + 60 * (k % 5), 30 + 80 * (k // 5)
                drawn += [(x, y, x + 24, y + 12)] * (kind != "missed")
                label = PUP if kind == "missed" else kind
                true += [(f"{day}.tif", x, y, x + 24, y + 12, label)] * (kind != "rock")
        raster(tmp_path / f"{day}.tif", field(800, 400, drawn))
    columns = ["image", "xmin", "ymin", "xmax", "ymax", "label"]
    pd.DataFrame(true, columns=columns).to_csv(tmp_path / "true.csv", index=False)
    shapes = [shapely.box(*(UTM @ (x, 400)), *(UTM @ (x + 400, 0))) for x in (0, 400)]
    beaches = geopandas.GeoDataFrame({"Beach": [WEST, EAST]}, geometry=shapes, crs=32632)
    beaches.to_file(tmp_path / "beaches.gpkg")
    (tmp_path / "past.csv").write_text("year;total\n2023;6\n2024;8\n")
    api.detect(mosaics(tmp_path), tmp_path / "found.gpkg", SEAL)
    details = SiteSettings(
        site=SITE,
        observer="A <a>; B",
        height=60,
        study_area=tmp_path / "beaches.gpkg",
        section_field="beach",
        ratio=f"{PUP}/cow",
    )
    api.describe(
        tmp_path / "found.gpkg", tmp_path / "s.gpkg", details, tmp_path / "past.csv", Heard()
    )
    return tmp_path


def mosaics(folder):
    return [folder / f"{day}.tif" for day in DAYS]


def checked(folder):
    everything, output = AuditSettings(precision=0), folder / "checked.gpkg"
    return api.audit(folder / "s.gpkg", output, everything, replay=folder / "true.csv").output


def page(survey, estimate=None, **asked):
    output = survey.with_name("r.html")
    api.report(survey, output, estimate, ReportSettings(**asked), Heard())
    return output.read_text("utf-8")


def tables(html):
    """By caption or first heading."""
    found = {}
    for table in re.findall("<table.*?</table>", html, re.S):
        rows = [
            [unescape(cell) for cell in re.findall("<t[hd](?: [^>]*)?>(.*?)</t[hd]>", row)]
            for row in re.findall("<tr.*?</tr>", table, re.S)
        ]
        caption = re.search("<caption>(.*?)</caption>", table)
        found[caption[1] if caption else rows[0][0]] = rows
    return found


def words(html):
    return unescape(re.sub("<style.*?</style>|<[^>]*>", " ", html, flags=re.S))


def plot(html):
    return base64.b64decode(re.search(r'svg\+xml;base64,([^"]*)', unescape(html))[1]).decode()


def test_with_no_options_the_report_has_the_true_table_and_all_that_was_typed(folder):
    survey = checked(folder)
    for file in ("beaches.gpkg", "past.csv"):
        (folder / file).unlink()
    shown = tables(html := page(survey))
    assert [*shown][:3] == [f"{DAYS[1]}: complete", f"{DAYS[0]}: complete", "Ratio"]
    assert [row[:4] for row in shown[f"{DAYS[1]}: complete"][1:]] == [
        [WEST, PUP, "6", "6"], ["", "cow", "3", "3"], ["", "all", "9", "9"],
        [EAST, PUP, "9", "9"], ["", "cow", "2", "2"], ["", "all", "11", "11"],
        ["All sections", PUP, "15", "15"], ["", "cow", "5", "5"], ["", "all", "20", "20"],
    ]  # fmt: skip
    assert [row[-1] for row in shown["Ratio"][1:4]] == ["2.00", "4.50", "3.00"]
    assert shown["Of"][1][:4] == ["All animals", "4", "6 (2023)", f"20 ({DAYS[1]})"]
    assert shown["Of"][2][-2] == "+114.3%"  # from 7 pups to 15 in a year
    # It found 16 of 20 animals, and two rocks; and 9 of 10, and one rock.
    assert [row[2:] for row in shown["Occasion"][1:]] == [
        ["20", "80.0%", "88.9%"],
        ["10", "90.0%", "90.0%"],
    ]
    facts = dict(shown["Site"])
    assert (facts["Site"], facts["Observers"]) == (SITE, "A <a> and B")
    assert (facts["Height above ground"], facts["Ground looked at"]) == ("60 m", "0.0801 ha")
    assert facts["Ground resolution"] == "5.0 cm per pixel"
    assert "by no person" in facts["Reviewers"] and "A simulated reviewer" in html
    assert "A person has" not in html and "Signature" in html
    assert not re.search("<script|<b>1|<i>|<a>", html) and str(folder) not in html
    texts = minidom.parseString(plot(html)).getElementsByTagName("text")
    assert PUP in [one.firstChild.data for one in texts]


def test_a_draft_has_no_interval_and_a_ratio_waits_for_its_labels(folder):
    html = page(folder / "s.gpkg", availability=0.5, availability_se=0.05)
    head, *rows = tables(html)[f"{DAYS[1]}: draft"]
    assert rows[-1][2:4] == ["18", "36"] and head[4] == "Draft range"
    assert not re.search("interval|95%", words(html)) and "no interval" in plot(html)
    assert f"The ratio {PUP}/cow cannot be given" in words(html)
    assert not re.search("gpt|language|linked", words(html), re.I)
    with pytest.raises(UserError, match="labels are: seal"):
        page(folder / "s.gpkg", ratio="pup/cow")
    with pytest.raises(UserError, match="Its fields are: Beach"):
        page(folder / "s.gpkg", study_area=folder / "beaches.gpkg", section_field="name")


def test_a_coarse_report_has_no_section_and_no_site(folder, monkeypatch):
    monkeypatch.setattr("skyfauna.report.map._sections", None)
    html = page(checked(folder), coarsen=10_000)
    assert not re.search(r"West|Cove|1\+1|past\.csv", words(html) + plot(html))
    assert [row[:2] for row in tables(html)[f"{DAYS[1]}: complete"][1:]] == [
        [PUP, "15"],
        ["cow", "5"],
        ["all", "20"],
    ]


def test_an_estimate_gets_the_table_only_if_they_agree(folder):
    geopandas.read_file(folder / "beaches.gpkg")[:1].to_file(folder / "west.gpkg")
    west, file = EstimateSettings(study_area=folder / "west.gpkg"), folder / "e.json"
    api.estimate(folder / "s.gpkg", file, None, west, Heard(), table=folder / "t.csv")
    alone = tables(page(folder / "s.gpkg", file))
    assert [row[:3] for row in alone[f"{DAYS[1]}: draft"][1:]] == [["all", "10", "10"]]
    both = tables(page(folder / "s.gpkg", file, study_area=folder / "west.gpkg"))
    assert [both[f"{day}: draft"][1][2] for day in DAYS] == ["6", "10"]
    assert f"{DAYS[0]}: draft" not in alone


def test_details_outlast_reruns_and_a_merge_but_not_other_imagery(folder):
    survey, first = folder / "s.gpkg", site_of(api.open_survey(folder / "s.gpkg"))
    assert api.open_survey(folder / "found.gpkg").record.site is None
    api.detect(mosaics(folder), survey, SEAL)
    assert site_of(api.link(survey, folder / "linked.gpkg").survey) == first
    later = api.describe(survey, folder / "copy.gpkg", SiteSettings(aircraft="Kite"), None, Heard())
    merged = api.merge(survey, later.output, folder / "merged.gpkg").survey
    assert (site_of(merged).aircraft, site_of(merged).sections) == ("Kite", first.sections)
    api.export(merged, folder / "d.csv", ExportSettings(format="darwin-core"), Heard())
    assert set(pd.read_csv(folder / "d.csv")["recordedBy"]) == {"A <a> | B"}
    bare = api.describe(survey, later.output, SiteSettings(afresh=True, site="New")).survey
    assert (site_of(bare).name, site_of(bare).sections) == ("New", [])
    other = raster(folder / "other.tif", field(400, 400))
    assert api.detect(other, survey, SEAL).survey.record.site is None


def test_last_years_survey_joins_the_trend_by_this_years_sections(folder):
    earlier, now = (
        api.detect(one, one.with_suffix(".gpkg"), SEAL).output for one in mosaics(folder)
    )
    asked = ReportSettings(study_area=folder / "beaches.gpkg", section_field="Beach")
    html = api.report(now, folder / "r.html", None, asked, Heard(), earlier).output.read_text(
        "utf-8"
    )
    assert [row[:4] for row in tables(html)["Of"][1:]] == [
        [name, "2", f"{a} ({DAYS[0]})", f"{b} ({DAYS[1]})"]
        for name, a, b in (("All animals", 10, 18), (WEST, 6, 10), (EAST, 4, 8))
    ]
    shutil.copy(folder / "beaches.gpkg", far := folder / "far.gpkg")
    read(far, "beaches").translate(9000).to_file(far, layer="beaches")
    with pytest.raises(UserError, match="No image of"):
        api.describe(now, None, SiteSettings(study_area=far))
    with pytest.raises(UserError, match="neither a survey"):
        api.describe(now, None, past=far)


def test_a_language_model_is_listed_only_if_it_wrote_a_description():
    def listed(descriptions, **asked):
        record = DetectSettings(find="seal", cache_mb=5, **asked).record()
        survey = api.Survey().noting(detect=record, model=Model("m", "0", 0.5, descriptions))
        return dict(settings_used(survey, coarse=False))

    endpoint = {"describe_with": "http://localhost:11434/v1"}
    assert listed(None, tile=300, language_model="other") == {"Tile size (pixels)": "300"}
    assert listed(["grey"], **endpoint) == {"Language model": "gpt-4o-mini"}
    assert "Language model" not in listed(["grey"], describe="grey", **endpoint)


def test_the_report_counts_a_year_once_and_says_what_lies_outside(folder):
    west = [shapely.box(*(UTM @ (0, 400)), *(UTM @ (400, 0)))]
    geopandas.GeoDataFrame({"stratum": [1.0]}, geometry=west, crs=32632).to_file(folder / "w.gpkg")
    (folder / "typed.csv").write_text("year,total\n2023,6\n2025,7\n")
    found = api.detect(mosaics(folder), None, DetectSettings(find="seal", tile=400, fast=True))
    assert not found.survey.record.detect["fast"]
    settings = ReportSettings(study_area=folder / "w.gpkg")
    api.report(found.survey, folder / "r.html", None, settings, past=folder / "typed.csv")
    text = (folder / "r.html").read_text(encoding="utf-8")
    assert "left out for 2025-02-01: 4." in text and "left out for 2026-02-01: 8." in text
    assert "2023 (6)" in text and "2025 (7)" not in text
    area = EstimateSettings(study_area=folder / "w.gpkg")
    api.estimate(found.survey, estimating=area, table=folder / "r.csv")
    assert set(pd.read_csv(folder / "r.csv")["section"]) == {"1", "all"}


def test_the_report_decodes_only_the_photos_that_it_shows(tmp_path, monkeypatch):
    box = [(100, 100, 140, 120)]
    photos = [photo(tmp_path / f"{n}.jpg", 100 * n, seconds=n, boxes=box) for n in range(20)]
    labels = coco(tmp_path / "labels.json", dict.fromkeys(map(str, photos), box))
    survey = api.import_labels(labels, placement=FootprintSettings(align=False)).survey
    decoded, load = set(), JpegImageFile.load

    def counting(picture):
        if picture.fp:
            decoded.add(picture.fp.name)
        return load(picture)

    monkeypatch.setattr(JpegImageFile, "load", counting)
    page = api.report(survey, tmp_path / "a.html").output.read_text(encoding="utf-8")
    assert 0 < len(decoded) == page.count("data:image/jpeg") < len(photos)
