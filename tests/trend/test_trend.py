from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import shapely
from geopandas import GeoDataFrame
from scipy import stats
from trend_coverage import CASES, coverage

from helpers import Heard, coco, field, raster
from skyfauna import api
from skyfauna.errors import UserError
from skyfauna.settings import EstimateSettings, TrendSettings
from skyfauna.trend.fit import fit_trend, weighted_line

TOTALS, ERRORS = [1000, 1210, 1150, 1530], [100, 90, 140, 120]
NAME = '=beach <b>"x" $1$'


def trend_of(tmp_path, text):
    (tmp_path / "counts.csv").write_text(text, encoding="utf-8")
    return api.trend(tmp_path / "counts.csv").figures["trends"][0]


def test_the_regression_is_that_of_berkey_and_others():
    """Berkey et al. (1995), page 408: 13 vaccine trials, each with its own error, by latitude.

    The data are Colditz et al.'s (1994). The results are as the R package metafor quotes them.
    """
    ill = np.array([4, 6, 3, 62, 33, 180, 8, 505, 29, 17, 186, 5, 27])
    well = np.array([119, 300, 228, 13536, 5036, 1361, 2537, 87886, 7470, 1699, 50448, 2493, 16886])
    ill0 = np.array([11, 29, 11, 248, 47, 372, 10, 499, 45, 65, 141, 3, 29])
    well0 = np.array([128, 274, 209, 12619, 5761, 1079, 619, 87892, 7232, 1600, 27197, 2338, 17825])
    latitude = np.array([44, 55, 42, 52, 13, 44, 19, 13, 27, 42, 18, 33, 33])
    ratio = np.log(ill / (ill + well) / (ill0 / (ill0 + well0)))
    variances = (well / ill).mean() / (ill + well) + (well0 / ill0).mean() / (ill0 + well0)
    line = weighted_line(latitude, ratio, variances)
    assert (line.slope, line.slope_se) == pytest.approx((-0.0268, 0.0110), abs=5e-5)
    assert line.at(33.46) == pytest.approx(-0.6304, abs=2e-4)
    assert line.scatter == pytest.approx(0.157, abs=5e-4)


def test_with_no_errors_it_is_least_squares_on_the_logarithms():
    years = [2010, 2012, 2013, 2019]
    plain = stats.linregress(years, np.log(TOTALS))
    ends = plain.slope + np.array([0, -1, 1]) * stats.t.ppf(0.975, 2) * plain.stderr
    assert fit_trend(years, TOTALS, [np.nan] * 4).change == pytest.approx(np.expm1(ends))


def test_counts_that_lie_on_a_line_keep_their_own_errors():
    totals = 1000 * 1.1 ** np.arange(3)
    half = 1.96 * np.sqrt(np.log(1 + 0.2**2) / 2)
    expected = [0.1, 1.1 * np.exp(-half) - 1, 1.1 * np.exp(half) - 1]
    assert fit_trend(range(3), totals, 0.2 * totals).change == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("case", ["CV 5 to 30%, scatter 15%", "About 3 animals, with zeros"])
def test_the_interval_holds_a_simulated_change(case):
    assert 0.91 <= coverage(CASES[case], 6, 200) <= 0.99


def test_two_counts_say_what_their_interval_leaves_out(tmp_path):
    row = trend_of(tmp_path, "date,total,se\n2020,100,10\n2022,121,12.1")
    assert row["change_per_year"] == pytest.approx(0.1)
    assert row["high"] == pytest.approx(1.1 * np.exp(1.96 * 0.1 / 2**0.5) - 1, abs=1e-3)
    assert "not the scatter between years" in row["note"]
    row = trend_of(tmp_path, "date,total\n2020,100\n2022,121")
    assert (row["change_per_year"], row["low"]) == (pytest.approx(0.1), None)


def test_zeros_are_counts_and_blanks_are_not(tmp_path):
    row = trend_of(tmp_path, "year,count\n2010,40\n2011,22\n2012,\n2013,4\n2014,0\n2015,0")
    assert row["occasions"] == 5 and -1 < row["low"] < row["change_per_year"] < row["high"] < 0
    assert trend_of(tmp_path, "year,count\n2010,0\n2011,0")["change_per_year"] is None
    # Half an animal is added to each of two counts, as in the usual correction of a ratio.
    assert fit_trend([0, 1], [10, 0], [1, 0]).change[0] == pytest.approx(0.5 / 10.5 - 1, abs=1e-5)


@pytest.mark.parametrize(
    "dates",
    [
        "2019|2020|2021|2022",
        "2019.0|2020.0|2021.0|2022.0",
        "2018/19|2019/20|2020/21|2021/22",
        "2019-01-14|2020-01-14|2021-01-14|2022-01-14",
        "14.01.2019|14.01.2020|14.01.2021|14.01.2022",
        "1/14/19|1/14/20|1/14/21|1/14/22",
        "03/04/2019|03/04/2020|03/04/2021|03/04/2022 ",
        "14 Jan 2019|Jan 2020|2021-01|20220114",
        "43479|43844|44210|44575",
        "2019|2020|2021-01-14|2022-01-14",
    ],
)
def test_dates_as_people_type_them_give_one_trend(dates, tmp_path):
    rows = zip(dates.split("|"), TOTALS, ERRORS, strict=True)
    text = "Seal counts\n\nDate;Total;SE\n" + "".join(f"{d};{n:,};{se}\n" for d, n, se in rows)
    if dates.startswith("03/04"):
        with pytest.raises(UserError, match="the day or the month first"):
            trend_of(tmp_path, text)
        return
    row, expected = trend_of(tmp_path, text), fit_trend(range(4), TOTALS, ERRORS).change
    assert [row[n] for n in ("change_per_year", "low", "high")] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("date,total\n2019,5\n2019,7\n2020,9", "2019 has 2 different counts"),
        ("date,total\n14 Jan,5\n20 Jan,7", "not a year or a date with its year"),
        ("occasion,total\n1,5\n2,7", "gets one from --date"),
        ("date;total\n2019;950\n2020;1.234", "decimals or thousands"),
        ("date,total\n2019,5\n2020,-7", "line 3.*0 or more"),
        ("date,total,cv\n2019,5,12\n2020,7,9", "may be a percentage"),
        ("date,total\n2019,5", "two dates"),
    ],
)
def test_a_table_that_could_give_a_wrong_trend_is_refused(text, cause, tmp_path):
    with pytest.raises(UserError, match=cause):
        trend_of(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "caution"),
    [
        ("date,total\n2020-01-05,10\n2020-01-25,30", "seasonal"),
        ("date,total\n2020-01-05,10\n2021-07-25,30", "different times of year"),
        ("date,total,area_km2\n2020,10,1\n2021,30,3", "varies from 1 to 3"),
        ("date,total,standing\n2020,10,draft\n2021,30,checked", "drafts"),
        ("date,total\n" + "".join(f"{2000 + n},{9 + min(n, 11 - n)}\n" for n in range(12)), "runs"),
    ],
)
def test_what_else_may_explain_a_change_is_said(text, caution, tmp_path):
    assert caution in trend_of(tmp_path, text)["note"]
    assert not trend_of(tmp_path, "date,total\n2019-12-28,9\n2021-01-05,8\n2022-01-02,9")["note"]


def test_each_label_and_section_has_a_row_and_a_panel_and_stays_text(tmp_path):
    rows = [
        (2020 + n, label, section, total * growth**n)
        for n in range(3)
        for label, section, total, growth in (("pup", NAME, 100, 1.2), ("all", "all", 900, 0.9))
    ]
    pd.DataFrame(rows, columns=["occasion", "label", "section", "total"]).to_csv(
        counts := tmp_path / "results.csv", index=False
    )
    api.trend([counts, counts], tmp_path / "trend.csv")
    table = pd.read_csv(tmp_path / "trend.csv")
    assert table[["label", "section", "occasions", "first", "last"]].to_numpy().tolist() == [
        ["all", "all", 3, 2020, 2022],
        ["pup", f"'{NAME}", 3, 2020, 2022],
    ]
    assert table["change_per_year"].tolist() == pytest.approx([-0.1, 0.2])
    assert f"pup, {NAME}" in ElementTree.parse(tmp_path / "trend.svg").getroot().itertext()
    (tmp_path / "mine.svg").write_text("<svg/>")
    with pytest.raises(UserError, match="would replace"):
        api.trend(counts, tmp_path / "mine.csv")


def survey_of(tmp_path, counts):
    """By the raster's name, so many pups on the west half and on the east."""
    boxes = {}
    for name, halves in counts.items():
        starts = [
            (x, 20 + 40 * n) for x, many in zip((50, 450), halves, strict=True) for n in range(many)
        ]
        boxes[name] = [(x, y, x + 30, y + 16) for x, y in starts]
        raster(tmp_path / name, field(600, 400, boxes[name]))
    labels, output = coco(tmp_path / "l.json", boxes, "pup"), tmp_path / f"{name}.gpkg"
    return api.import_labels(labels, output, reporter=Heard()).output


def test_surveys_and_their_results_table_give_the_same_trend_by_section(tmp_path):
    early = survey_of(tmp_path, {"2021-01-14.tif": (2, 8), "2022-01-14.tif": (4, 4)})
    late = survey_of(tmp_path, {"2023-01-14.tif": (8, 2)})
    halves = [shapely.box(x, 5_199_980, x + 15, 5_200_000) for x in (500_000, 500_015)]
    area = tmp_path / "beaches.gpkg"
    GeoDataFrame({"name": ["West", NAME]}, geometry=halves, crs=32632).to_file(area)
    sections = {"study_area": area, "section_field": "name"}
    rows = api.trend([late, early], None, TrendSettings(**sections)).figures["trends"]
    changes = {row["section"]: row["change_per_year"] for row in rows if row["label"] == "pup"}
    assert changes == pytest.approx({"all": 0, "West": 1, NAME: -0.5}, abs=0.002)
    assert {(row["first"], row["last"]) for row in rows} == {("2021-01-14", "2023-01-14")}
    api.estimate(early, estimating=EstimateSettings(**sections), table=tmp_path / "results.csv")
    again = api.trend([tmp_path / "results.csv", late], None, TrendSettings(**sections))
    assert again.figures["trends"] == rows


def test_an_undated_survey_is_refused_and_a_missing_label_is_no_zero(tmp_path):
    dated = survey_of(tmp_path, {"2021-01-14.tif": (2, 8), "2022-01-14.tif": (4, 4)})
    with pytest.raises(UserError, match=r"beach.*--date"):
        api.trend([dated, survey_of(tmp_path, {"beach.tif": (1, 1)})])
    everyone, pups = api.trend([dated, survey_of(tmp_path, {"2023-01-14.tif": (0, 0)})]).figures[
        "trends"
    ]
    assert (everyone["occasions"], pups["occasions"]) == (3, 2) and "not taken as 0" in pups["note"]


@pytest.mark.parametrize("typed", ["2024", "2023/24", "Feb 2024"])
def test_a_typed_year_and_that_years_survey_are_one_count(typed, tmp_path):
    (dated := tmp_path / "a.csv").write_text(
        "date,total,site\n2024-02-01,118,1.0\n2025-02-03,9,1.0"
    )
    (past := tmp_path / "b.csv").write_text(f"year,total,site\n2022,100,1\n{typed},118,1")
    (row,) = api.trend([past, dated]).figures["trends"]
    assert (row["occasions"], row["section"]) == (3, "1")
    past.write_text(f"year,total,site\n{typed},150,1")
    with pytest.raises(UserError, match="If they are one count"):
        api.trend([past, dated])


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("2020,50 2021,50 2022,50", ": 0.0% per year (95% interval narrower than 0.1%)"),
        ("2020,5 2021,500 2022,6", "to over +1,000%)"),
    ],
)
def test_extreme_intervals_are_put_in_words(rows, words, tmp_path):
    (tmp_path / "a.csv").write_text(f"year,total {rows}".replace(" ", "\n"))
    assert words in api.trend(tmp_path / "a.csv").summary[0]
