"""From a search to an estimate, over tables, photos and a raster."""

import json

import geopandas
import numpy as np
import pandas as pd
import PIL.Image
import pytest
import shapely

from helpers import UTM, Heard, field, photo, raster, read
from skyfauna import api
from skyfauna.errors import UserError
from skyfauna.search.prior import prior_at
from skyfauna.settings import DetectSettings, EstimateSettings, FootprintSettings, SearchSettings

SEAL, AS_TAGGED = DetectSettings(find=("seal",), tile=200), FootprintSettings(align=False)


@pytest.fixture
def plots(tmp_path):
    x, y = (np.argwhere(np.ones((12, 12))) * 100.0 + (500_050, 5_200_050)).T
    counts = 3 * (np.hypot(x - 500_300, y - 5_200_300) < 220)
    rows = {"id": [f"{n:03}" for n in range(144)], "x": x, "y": y, "crs": "EPSG:32632"}
    table = pd.DataFrame(
        rows | {"area_m2": 10_000.5, "note": "=1+1", "depth": -2.5, "Seals": counts}
    )
    table.to_csv(tmp_path / "plots.csv", index=False)
    return table


def replay(source, output, **settings):
    api.search([source], output, searching=SearchSettings(**settings), replay="seals")
    return output


def estimate(path, **settings):
    return api.estimate(path, None, None, EstimateSettings(**settings), Heard()).figures


def test_a_replay_keeps_the_columns_and_is_all_that_estimate_needs(plots, tmp_path):
    output = replay(tmp_path / "plots.csv", tmp_path / "a.csv", budget=0.4)
    rows = pd.read_csv(output, dtype={"id": str})
    pd.testing.assert_frame_equal(rows[list(plots)], plots.assign(note="'=1+1"))
    assert sorted(rows["visit"].dropna()) == list(range(1, 59))
    assert rows["found"].dropna().equals(rows["Seals"][rows["visit"].notna()].astype(float))
    assert set(rows["phase"].dropna()) == {"adaptive", "sample"}
    assert PIL.Image.open(tmp_path / "a.discovery.png").width > 500

    rows.drop(columns="Seals").to_csv(tmp_path / "blind.csv", index=False)
    api.estimate(tmp_path / "blind.csv", tmp_path / "e.json")
    got = json.loads((tmp_path / "e.json").read_text())
    assert got["total"] == pytest.approx((rows["found"] / rows["inclusion"]).sum())
    assert got["low"] <= plots["Seals"].sum() <= got["high"]
    assert (got["estimator"], got["quantity"]) == ("search", "animals visible")
    layer = replay(tmp_path / "plots.csv", tmp_path / "a.gpkg", budget=0.4)
    assert estimate(layer)["total"] == pytest.approx(got["total"])
    assert len(read(layer, "remaining")) == 144 - 58
    spread = replay(tmp_path / "plots.csv", tmp_path / "b.gpkg", strategy="sts")
    assert len(read(spread, "route")) == (read(spread, "units")["phase"] == "neighbour").sum() > 0

    rows.drop(columns="inclusion").to_csv(tmp_path / "old.csv", index=False)
    with pytest.raises(UserError, match="no record of a random part"):
        estimate(tmp_path / "old.csv")


def test_a_table_from_a_spreadsheet_gives_the_same_search(plots, tmp_path):
    text = plots.rename(columns=str.upper).to_csv(index=False, sep=";", decimal=",")
    (tmp_path / "odd.csv").write_text(f"Survey 2026\n\n{text}\n;;\n", encoding="utf-16")
    clean, odd = (
        replay(tmp_path / f"{n}.csv", tmp_path / f"{n}-out.csv", budget=0.4)
        for n in ("plots", "odd")
    )
    assert pd.read_csv(clean)["visit"].equals(pd.read_csv(odd)["visit"])
    assert estimate(clean) == estimate(odd)


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("Seals", -1, "line 5, column 'Seals'"),
        ("x", None, "line 5 has no place"),
        ("crs", "4326", "mixes"),
    ],
)
def test_a_bad_row_is_named(plots, tmp_path, column, value, cause):
    plots.loc[3, column] = value
    plots.to_csv(tmp_path / "bad.csv", index=False)
    with pytest.raises(UserError, match=cause):
        replay(tmp_path / "bad.csv", tmp_path / "a.csv")


def test_a_row_with_no_count_is_not_an_empty_one(tmp_path):
    (tmp_path / "a.csv").write_text("plot,count\na,4\nb,4\nc,\nd,4\n")
    got = estimate(tmp_path / "a.csv")
    assert (got["total"], got["failed"]) == (16, 1)
    assert got["low"] <= 16 < got["high"]


def test_availability_raises_the_total_and_widens_the_interval(plots, tmp_path):
    got = estimate(tmp_path / "plots.csv", column="seals", availability=0.5, availability_se=0.05)
    assert (got["total"], got["se"], got["quantity"]) == (96, pytest.approx(9.6), "animals")
    assert (got["low"], got["high"]) == pytest.approx((96 / 1.216, 96 * 1.216), rel=0.001)


def test_strata_on_a_map_and_a_density_grid(plots, tmp_path):
    plots[::2].to_csv(tmp_path / "half.csv", index=False)
    halves = [shapely.box(x, 5_200_000, x + 600, 5_201_200) for x in (500_000, 500_600)]
    strata = geopandas.GeoDataFrame({"Stratum": ["west", "east"]}, geometry=halves, crs=32632)
    strata.to_crs(4326).to_file(tmp_path / "strata.geojson")
    settings = EstimateSettings(study_area=tmp_path / "strata.geojson", column="seals", cell=600)
    got = api.estimate(tmp_path / "half.csv", None, tmp_path / "d.gpkg", settings).figures
    assert got["strata"]["west"]["total"] == pytest.approx(2 * plots["Seals"][::2].sum(), rel=0.002)
    assert got["strata"]["east"]["total"] == 0
    grid = read(tmp_path / "d.gpkg", "density")
    assert (grid["per_km2"] * grid["looked_at_m2"]).sum() == pytest.approx(
        1e6 * plots["Seals"][::2].sum()
    )
    plots[:3].to_csv(tmp_path / "few.csv", index=False)
    with pytest.raises(UserError, match="0 strips or blocks in stratum 'east'"):
        api.estimate(tmp_path / "few.csv", estimating=settings)


def test_a_prior_from_polygons_points_a_table_or_a_raster(plots, tmp_path):
    places = geopandas.GeoSeries.from_xy(plots["x"], plots["y"], crs=32632)
    habitat = geopandas.GeoSeries([shapely.box(500_000, 5_200_000, 500_600, 5_200_600)], crs=32632)
    habitat.to_crs(4326).to_file(tmp_path / "habitat.geojson")
    places[plots["Seals"] > 0].to_file(tmp_path / "earlier.gpkg")
    cells = np.array([[0, 0], [1, 0]], np.float32)
    raster(tmp_path / "map.tif", cells, transform=(600, 0, 500_000, 0, -600, 5_201_200))
    for name, column in (
        ("habitat.geojson", None),
        ("earlier.gpkg", None),
        ("plots.csv", "seals"),
        ("map.tif", None),
    ):
        weights, near = prior_at(places, tmp_path / name, column), places.within(habitat[0])
        assert weights[near].mean() > 4 * weights[~near].mean()


@pytest.fixture
def overlapping(tmp_path):
    """Twelve photos 20 m long and 5 m apart. Each of six animals is in up to four."""
    for n in range(12):
        rows = [round(200 - 20 * (north - 5 * n)) for north in (-7, 11, 23, 28, 42, 51)]
        boxes = [(285, y - 8, 315, y + 8) for y in rows if 8 <= y <= 392]
        photo(tmp_path / "p" / f"{n:02}.jpg", 0, 5 * n, 2 * n, boxes)
    return tmp_path / "p"


def test_overlapping_photos_count_an_animal_once(overlapping, tmp_path, blobs):
    found = api.detect([overlapping], tmp_path / "d.gpkg", SEAL, AS_TAGGED)
    api.search([overlapping], tmp_path / "s.csv", SEAL, placement=AS_TAGGED)
    linked = api.survey([overlapping], tmp_path / "out", SEAL, placement=AS_TAGGED)
    assert found.figures["detections"] > 18
    for output in (found.output, tmp_path / "s.csv", linked.output):
        assert estimate(output)["total"] == pytest.approx(6)
    assert "linked individuals" in estimate(linked.output)["method"]
    with pytest.raises(UserError, match="1 strips or blocks"):
        estimate(found.output, study_km2=1)
    assert estimate(found.output, study_km2=30 * 75e-6)["covered"] == pytest.approx(1, abs=0.03)


@pytest.fixture
def colony(tmp_path):
    """Sixty animals in one corner of a raster, many of them across its seams."""
    starts = np.argwhere(np.ones((10, 6))) * (47, 53) + 21
    return raster(
        tmp_path / "r.tif", field(1500, 1200, np.hstack([starts, starts + np.array([28, 14])]))
    )


def test_a_search_of_a_rasters_windows_finds_what_detect_finds(colony, tmp_path, blobs):
    found = api.search([colony], tmp_path / "a.gpkg", SEAL)
    assert found.figures["detections"] == read(found.output, "units")["found"].sum() == 60
    assert estimate(found.output)["total"] == 60


def test_a_budgeted_raster_search_reads_only_its_windows_and_resumes(colony, tmp_path, blobs):
    class Stopping(Heard):
        def progress(self, stage, done, total):
            if done == 12:
                raise KeyboardInterrupt

    half = SearchSettings(budget=0.5)
    with pytest.raises(KeyboardInterrupt):
        api.search([colony], tmp_path / "a.gpkg", SEAL, half, reporter=Stopping())
    resumed = api.search([colony], tmp_path / "a.gpkg", SEAL, half)
    blobs.tiles.clear()
    afresh = api.search(
        [colony], tmp_path / "b.gpkg", DetectSettings(find=("seal",), tile=200, cache=False), half
    )
    units, coverage = read(afresh.output, "units"), read(afresh.output, "coverage")
    assert units.equals(read(resumed.output, "units"))
    assert (
        len(blobs.tiles) == units["visit"].count() == coverage["found"].count() < 0.52 * len(units)
    )
    got = estimate(afresh.output)
    assert got["estimator"] == "search"
    assert afresh.figures["detections"] <= got["low"] <= 60 <= got["high"]


def test_rasters_share_only_ground_where_both_hold_data(tmp_path, blobs):
    boxes = [(x, y, x + 28, y + 14) for x in (240, 330) for y in (40, 140, 240)]
    east = field(400, 300, [(x - 200, y, right - 200, low) for x, y, right, low in boxes])
    east[:, :110] = 0
    rasters = [
        raster(tmp_path / "west.tif", field(400, 300, boxes)),
        raster(tmp_path / "east.tif", east, transform=UTM @ UTM.translation(200, 0), nodata=0),
    ]
    assert api.detect(rasters, tmp_path / "d.gpkg", SEAL).figures["detections"] == 9
    api.search(rasters, tmp_path / "s.csv", SEAL)
    assert estimate(tmp_path / "d.gpkg")["total"] == estimate(tmp_path / "s.csv")["total"] == 6


def test_a_searchs_csv_and_geopackage_agree_with_a_broken_photo(overlapping, tmp_path, blobs):
    (overlapping / "junk.jpg").write_text("not a photo")
    for name in ("s.csv", "s.gpkg"):
        api.search([overlapping], tmp_path / name, SEAL, placement=AS_TAGGED, reporter=Heard())
        got = estimate(tmp_path / name, study_km2=30 * 75e-6)
        assert (got["total"], got["failed"]) == (pytest.approx(6, rel=0.03), 1)


def test_recorded_counts_on_overlapping_polygons_are_shared_out(tmp_path):
    shapes = [shapely.box(5e5 + x, 5e6, 5e5 + x + 100, 5e6 + 100) for x in (0, 50, 100)]
    geopandas.GeoDataFrame({"seals": [8] * 3}, geometry=shapes, crs=32632).to_file(
        tmp_path / "a.gpkg"
    )
    for source in (tmp_path / "a.gpkg", replay(tmp_path / "a.gpkg", tmp_path / "a.csv")):
        column = "seals" if source.suffix == ".gpkg" else None
        assert estimate(source, column=column)["total"] == pytest.approx(16, rel=0.02)


def test_photos_with_no_place_are_added_up_only_on_the_users_word(tmp_path, blobs):
    for n in range(2):
        photo(tmp_path / "p" / f"{n}.jpg", boxes=[(50 + n, 50, 80, 66)], lonlat=None)
    api.detect([tmp_path / "p"], tmp_path / "a.gpkg", SEAL, reporter=Heard())
    with pytest.raises(UserError, match="--separate"):
        estimate(tmp_path / "a.gpkg")
    assert estimate(tmp_path / "a.gpkg", separate=True)["total"] == 2


@pytest.mark.parametrize("outputs", [("a.gpkg", None), (None, "a.gpkg")])
def test_an_estimate_never_replaces_a_survey(plots, tmp_path, outputs):
    before = replay(tmp_path / "plots.csv", tmp_path / "a.gpkg").read_bytes()
    with pytest.raises(UserError, match=r"a\.gpkg"):
        api.estimate(tmp_path / "plots.csv", *(name and tmp_path / name for name in outputs))
    assert (tmp_path / "a.gpkg").read_bytes() == before
