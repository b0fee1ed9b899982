"""The table of results, and ratios."""

import json

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely

from helpers import UTM, Heard, field, raster, read
from skyfauna import api
from skyfauna.errors import UserError
from skyfauna.estimate.interval import log_normal, quotient
from skyfauna.settings import AuditSettings, DetectSettings, EstimateSettings, SiteSettings

# In pixels of a mosaic of 2,400 by 1,600. The last reaches past it, and a gap lies between two.
BEACHES = {"=West <1>": (0, 800), 'The "Cove"': (800, 1500), "Île": (1600, 2600)}
DAYS = "2025-02-01", "2026-02-03"


@pytest.fixture
def census(tmp_path, blobs):
    """The detector misses every tenth animal."""
    rng, true = np.random.default_rng(0), []
    spots = np.array([(x, y) for x in range(10, 2400, 40) for y in range(10, 1600, 30)])
    for day, animals in zip(DAYS, (500, 800), strict=True):
        own = rng.choice(spots, animals, False)
        boxes = np.hstack([own, own + np.array([14, 8])])
        raster(tmp_path / f"{day}.tif", field(2400, 1600, boxes[np.arange(animals) % 10 > 0]))
        rows = pd.DataFrame(boxes, columns=["xmin", "ymin", "xmax", "ymax"])
        true.append(
            rows.assign(image=f"{day}.tif", label=rng.choice(["pup", "cow", "cow"], animals))
        )
    pd.concat(true).to_csv(tmp_path / "true.csv", index=False)
    shapes = [shapely.box(*(UTM @ (a, 1600)), *(UTM @ (b, 0))) for a, b in BEACHES.values()]
    beaches = geopandas.GeoDataFrame({"Beach": list(BEACHES)}, geometry=shapes, crs=32632)
    beaches.to_crs(4326).to_file(tmp_path / "beaches.gpkg")
    mosaics = [tmp_path / f"{day}.tif" for day in DAYS]
    return api.detect(mosaics, None, DetectSettings(find="seal", tile=800)).survey, pd.concat(true)


def results(survey, folder, **asked):
    settings = EstimateSettings(study_area=folder / "beaches.gpkg", section_field="beach", **asked)
    files = {"table": folder / "results.csv", "layer": folder / "results.gpkg"}
    api.estimate(survey, folder / "e.json", None, settings, Heard(), **files)
    return read(files["layer"], "results").set_index(["occasion", "section", "label"])


def counts_of(true):
    where = np.select(
        [true["xmin"].between(a, b - 1) for a, b in BEACHES.values()], list(BEACHES), ""
    )
    rows = true.assign(occasion=true["image"].str[:10], section=where)[where != ""]
    rows = pd.concat([rows, rows.assign(section="all")])
    return pd.concat([rows, rows.assign(label="all")]).value_counts(
        ["occasion", "section", "label"]
    )


def test_with_every_window_checked_each_cell_is_the_count_of_its_labels(census, tmp_path):
    survey, true = census
    checked = api.audit(survey, None, AuditSettings(precision=0), replay=tmp_path / "true.csv")
    table, wanted = results(checked.survey, tmp_path, ratio="pup/cow"), counts_of(true)
    for column in ("counted", "total", "low", "high"):
        assert table[column].to_dict() == wanted.to_dict()
    assert set(table["standing"]) == {"complete"}
    past = table.loc[DAYS[0], "Île", "all"]
    assert (past["covered"], past["area_km2"]) == pytest.approx((0.8, 40 * 80 / 1e6), rel=2e-3)
    assert past["per_km2"] == pytest.approx(past["total"] / past["area_km2"], rel=1e-4)

    text = (tmp_path / "results.csv").read_text("utf-8-sig").splitlines()
    assert (
        text[0] == "occasion,section,label,counted,total,se,cv,low,high,area_km2,per_km2,standing"
    )
    assert text[1].startswith(f"{DAYS[0]},'=West <1>,cow,")
    last = json.loads((tmp_path / "e.json").read_text())
    pups, cows = (wanted[DAYS[1], "all", label] for label in ("pup", "cow"))
    assert last["total"] == pups + cows
    ratios = pd.read_csv(tmp_path / "results.ratios.csv")
    assert len(ratios) == 8 and ratios["value"].iloc[-1] == pytest.approx(pups / cows, abs=1e-6)


def test_sums_add_up_and_allow_for_their_parts_being_correlated(census, tmp_path):
    survey, true = census
    asked = AuditSettings(precision=0.25, label="pup;cow")
    checked = api.audit(survey, None, asked, replay=tmp_path / "true.csv").survey
    table, wanted = results(checked, tmp_path, ratio="pup/cow+pup"), counts_of(true)
    assert set(table["standing"]) == {"checked"}
    table = table.loc[(wanted := wanted.sort_index()).index]
    assert ((table["low"] <= wanted) & (wanted <= table["high"])).mean() > 0.9
    for day in DAYS:
        cells = table.loc[day, "total"].unstack()
        assert cells.loc[list(BEACHES)].sum().tolist() == pytest.approx(cells.loc["all"], abs=0.01)
        assert (cells["pup"] + cells["cow"]).tolist() == pytest.approx(cells["all"], abs=0.01)
        # A pup more is a cow fewer, so their sum is surer than either.
        errors = table.loc[day, "se"]["all"]
        assert errors["all"] < 0.8 * min(errors["pup"], errors["cow"])
    share = pd.read_csv(tmp_path / "results.ratios.csv").iloc[-1]
    assert (
        share["low"] < wanted[DAYS[1], "all", "pup"] / wanted[DAYS[1], "all", "all"] < share["high"]
    )


def test_a_section_that_was_not_flown_has_no_total(census, tmp_path):
    beaches = geopandas.read_file(tmp_path / "beaches.gpkg")
    beaches.loc[0, "geometry"] = beaches.translate(0.1).iloc[0]
    beaches.to_file(tmp_path / "beaches.gpkg")
    table = results(census[0], tmp_path).loc[DAYS[0]]
    assert np.isnan(table.loc["=West <1>", "all"]["total"])
    assert table.loc["all", "all"]["total"] == table["total"].unstack()["all"].drop("all").sum()
    with pytest.raises(UserError, match="labels are: seal"):
        results(census[0], tmp_path, ratio="pup/cow")
    with pytest.raises(UserError, match="Its fields are: Beach"):
        api.estimate(
            census[0],
            None,
            None,
            EstimateSettings(study_area=tmp_path / "beaches.gpkg", section_field="name"),
        )


def test_estimate_and_the_report_agree_on_the_sections_that_a_survey_keeps(census, tmp_path):
    kept = SiteSettings(
        study_area=tmp_path / "beaches.gpkg",
        section_field="beach",
        availability=0.5,
        availability_se=0,
    )
    survey = api.describe(census[0], describing=kept).survey
    total = api.estimate(survey, table=tmp_path / "t.csv", reporter=Heard()).figures["total"]
    assert total == 2 * results(census[0], tmp_path).loc[DAYS[1], "all", "all"]["total"]
    assert total == api.report(survey, tmp_path / "r.html", reporter=Heard()).figures["total"]


def test_a_ratios_interval_is_that_of_simulated_ratios():
    rng = np.random.default_rng(0)
    a, b = np.exp(rng.multivariate_normal([5, 6], [[0.02, -0.008], [-0.008, 0.01]], 200_000)).T
    got = quotient(*(log_normal(np.median(one), one.var()) for one in (a, b)), np.cov(a, b)[0, 1])
    assert (got.low, got.high) == pytest.approx(np.quantile(a / b, [0.025, 0.975]), rel=0.02)
    assert got.se == pytest.approx((a / b).std(), rel=0.05)
