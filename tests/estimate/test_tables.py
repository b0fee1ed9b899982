"""Tables of counts that could be misread."""

import pandas as pd
import pytest

from helpers import Heard
from skyfauna import api
from skyfauna.errors import UserError
from skyfauna.settings import EstimateSettings

DATES = "plot,date,count 1,A,4 2,A,4 1,B,5 2,B, 3,B, 4,B,"
STRATA = "stratum,area_km2,count H,1,10 H,1,12 L,1,0 L,1,0"


@pytest.fixture
def estimate(tmp_path):
    def run(rows, /, **settings):
        (tmp_path / "a.csv").write_text(rows.replace(" ", "\n"))
        return api.estimate(
            tmp_path / "a.csv", None, None, EstimateSettings(**settings), Heard()
        ).figures

    return run


@pytest.mark.parametrize(
    ("rows", "settings", "total"),
    [
        (DATES, {"occasion": "a"}, 8),
        (DATES, {"occasion": "B"}, 20),
        ("plot,count a,4 b,4 d,4 c,", {}, 16),
        ("count 4 5", {}, 9),
        ("visit,found,phase,pups 1,4,random,1 2,5,random,1", {"column": "pups"}, 2),
        ("plot,visit,count a,1,4 b,1,5 a,2,3 b,2,3", {"occasion": "2"}, 6),
        ("area_km2,count 1,5 1,5 0,50", {"study_km2": 20}, 600),
    ],
)
def test_the_total_is_that_worked_by_hand(estimate, rows, settings, total):
    assert estimate(rows, **settings)["total"] == pytest.approx(total)


@pytest.mark.parametrize(
    ("rows", "settings", "cause"),
    [
        (STRATA, {"study_km2": 1004}, "strata whose area"),
        ("block,species,count 1,a,4 1,b,2", {}, "line 3 repeats a plot"),
        ("plot,visit,count a,1,4 a,2,4 b,1,1", {}, "occasions 1, 2"),
        ("plot,line,count a,1, b,1,", {}, "holds no counts"),
        ("x,y,count,initial 1,1,3,1 1,2,0,0 2,1,0,0 7,7,0,1", {}, "Give --units"),
        ("x,y,count,initial 0,0,3,1 0,1,0,1 5,0,2,0 5,1,0,0", {}, "no square grid"),
    ],
)
def test_a_table_that_fits_no_estimator_is_refused(estimate, rows, settings, cause):
    with pytest.raises(UserError, match=cause):
        estimate(rows, **settings)


def test_a_thinly_sampled_empty_stratum_widens_the_interval(estimate, tmp_path):
    (tmp_path / "strata.csv").write_text("stratum,area_km2\nH,4\nL,1000")
    got = estimate(STRATA, study_area=tmp_path / "strata.csv")
    assert got["total"] == 44
    assert got["high"] > 1000


@pytest.mark.parametrize(
    ("text", "settings", "total"),
    [
        # 30 animals on 6 km² of transects, in a study area of 60.
        ("transect,area_km2,count|1,1,4|1,1,6|2,2,5|2,2,5|2,2,10|3,3,0", {"study_km2": 60}, 300),
        ("line,area_km2,count|1,3,4|1,3,6|2,3,20", {"study_km2": 60, "rows": "groups"}, 300),
        ("line,area_km2,count|1,1,0|1,1,6|2,1,2|2,1,4", {"study_km2": 60}, 180),
        ("line,area_km2,count|C\u00f4te,1,4|Co\u0302te,1,6|B,2,20", {"study_km2": 30}, 300),
        ("Number,Seals|1,4|2,9", {"column": "seals"}, 13),
        ("Number,Count|1,4|2,9", {}, 13),
        ("plot,count (m),count (f)|a,1,20|b,2,40", {"column": "count (f)"}, 60),
        ("plot,count,notes|a,3,calm|b,,|c,4,|Counted by Ann Lee,,", {}, 10.5),
        ("plot,count,area_ha|,(n),(ha)|P1,3,1|P2,4,1|Draft,,|```", {}, 7),
        ("plot,count|A,10|B,20|C,30|Grand Total,60", {}, 60),
        ("plot;count|A;600|B;700|Total;1.300", {}, 1300),
        ("plot;count|Total;1.300|A;600|B;700", {}, 1300),
        ("plot,count|Total,5|A,5", {}, 5),
        ("plot,count|A,10|B,20|Total,", {}, 30),
        ("plot,count|1,10|2,20|3,30|Gesamt,60", {}, 60),
        ("plot,count,by|North,10,x|South,20,x|East,30,x|,60,", {}, 60),
        ("plot,count|P1,1|P2,5|West,6|P3,4|P4,9|East,13|All,19", {}, 19),
        ("plot,count|P1,10|P2,20|P3,30|P4,60", {}, 120),
        ("plot,count|P1,10|P2,20|P3,30|Total,60|Max,30|Min,10|SD,10", {}, 60),
        ("plot,count|P1,10|P2,20|P3,30|Grand total,60|Mean per plot,20", {}, 60),
        ("plot,count|P1,10|Subtotal N,10|P2,20|P3,5|Subtotal S,25|Grand total,35", {}, 35),
        ("plot,count|P1,1|P2,5|Total,6|P3,4", {}, 10),
        ("plot,count|A,10|B,20|C,35|\u03a3,65", {}, 65),
        ("count,plot,by|10,P1,x|,P2,x|20,P3,y", {}, 45),
        ("Transect No.,area_km2,count|1,2,5|1,2,3|2,3,4|3,1,0", {"study_km2": 60}, 120),
        ("Sample.Label,area_km2,count|1,2,5|1,2,3|2,3,4|3,1,0", {"study_km2": 60}, 120),
        ("plot;count|A;1.200|B;300", {}, 1500),
        ("plot;count|A;1,200|B;300", {}, 1500),
        ("plot;count|A;1.200|B;0.5", {}, 1.7),
        ('plot,count,note|a,1,"calm,|then windy"|b,2,', {}, 3),
        ("plot,count|P1,3|P2,4|P3b,", {}, 10.5),
        (",plot,count|,P1,3|,P2,4|,P3,", {}, 10.5),
        ("plot,count|North,3|South,4|Far east beach,NA", {}, 10.5),
        ("plot,count,area_ha|North,3,1|South,4,1|East,,1", {}, 10.5),
        ("plot,count,by|P1,3,x|P2,4,x|Observer,,Ann", {}, 7),
        ("plot,count,area_km2|1,3,1|2,4,1|Study area,,60", {}, 7),
        ("plot,count|1,3|2,4|2 plots were counted on the day,", {}, 7),
        ("plot,count|North,3|South,4|Total,7|Weather fine,", {}, 7),
        ("plot,count|North,10|South,20|Total,30|Observers,2", {}, 30),
        ("plot,area_ha,count|North,1,10|South,1,20|Total,2,30|Observers,2", {}, 30),
        ("plot,count|Mean,10|Sum,20|North,5", {}, 35),
        ("plot,count|North,10|Mean,20|South,5", {}, 35),
        ("plot,count|North,10|South,21|Sum,31|Mean,15.5", {}, 31),
        ("transect,area_km2,count|1,1,4|01,1,6|2,2,20", {"study_km2": 60}, 600),
        ("transect,area_km2,count|T1,1,4|T-01,1,6|T2,2,20", {"study_km2": 60}, 600),
        ("transect,area_km2,count|1.1,1,4|1.01,2,6|1.10,3,20", {"study_km2": 60}, 300),
        ("line,photo,km2,count|1,a,1,4|1,b,1,6|2,c,2,5|2,d,2,5|3,,3,0", {"study_km2": 60}, 200),
        ("line,photo,km2,count|1,a,1,0|1,b,1,6|2,c,2,5|2,d,2,7", {"study_km2": 60}, 180),
        ("photo,count|a,4|a,6|c,5", {}, 15),
    ],
)
def test_a_table_as_people_keep_it(tmp_path, text, settings, total):
    (tmp_path / "a.csv").write_text(text.replace("|", "\n"), encoding="utf-8")
    got = api.estimate(tmp_path / "a.csv", None, None, EstimateSettings(**settings), Heard())
    assert got.figures["total"] == pytest.approx(total)


@pytest.mark.parametrize(
    ("rows", "settings", "cause"),
    [
        ("line,area_km2,count 1,3,4 1,3,6 2,3,20", {"study_km2": 60}, "--rows groups"),
        ("Number,Seals 1,4 2,9", {}, "'Number' or 'Seals'"),
        ("plot,count(m),count(f) a,1,2", {}, r"'count\(m\)' or 'count\(f\)'"),
        ("plot,count,count a,1,2", {}, "'count' or 'count'"),
        ("count 10 20 30 60", {}, "line 5 is the sum"),
        ("plot,count North,10 South,20 East,30 Alle,60", {}, "is the sum"),
        ("plot,count North,10 South,20 Both,30", {}, "line 4 is the sum"),
        ("plot,count Colony,65 North,10 South,20 East,35", {}, "line 2 is the sum"),
        ("plot,count P1,10 P2,20 P3,31 GrandTotal,60", {}, "line 5 is called a total.* 61"),
        ("plot,count P1,10 P2,20 P3,31 Total,60", {}, "line 5 is called a total.*above.* 61"),
        ("plot,count Totals:,60 P1,10 P2,20 P3,31", {}, "line 2 is called a total.*below.* 61"),
        ("plot,count North,10 South,25 Total,35 Most,25", {}, "line 5 comes after the total"),
        ("line,area_km2,count 1,2,5 1,2,3 2,3,4 2,3.1,2 2,3,2", {"study_km2": 60}, "line 5 has"),
        ("line,area_km2,count 1,2,5 1,2,0 2,3,4 2,3,2", {"study_km2": 60}, "--rows groups"),
        ("line,species,ha,count 1,a,2,5 1,b,2,0 2,a,2,4", {"study_km2": 60}, "--rows groups"),
        ("plot,area_ha,count a,1.5,1.200 b,2,3", {}, "decimals or thousands"),
        ('plot,count,note a,1,"calm b,2, c,3,', {}, "line 2 opens a quotation mark"),
        ("plot,count North,3 South,4 Checked,", {}, "line 4 has no count.*write NA"),
        ("plot,count P1,3 P2,4 Island,", {}, "line 4 has no count"),
        ("plot,count,area_ha North,3,1 South,4,1 Gesamt,,2", {}, "line 4 has no count"),
        ("area_ha,count 1,3 1.5,4 2.5,", {}, "line 4 has no count"),
        ("plot,count P1,10 P2,20 P3,4 Observers,2", {}, "line 5 is not named as the plots"),
        ("plot,count Bay1,10 Bay2,20 Total,30 Flight1,3", {}, "line 5 comes after the total"),
        ("plot,count North,10 South,20 Mean,7", {}, "line 4 is called 'mean'"),
        ("plot,count 1,4 01,6 2,20", {}, "line 3 repeats a plot"),
        ("line,photo,km2,count 1,a,1,4 1,b,1,6 2,c,2,5", {"study_km2": 60}, "--rows groups"),
        ("photo,km2,count a,1,4 a,1,6 c,1,5", {"study_km2": 60}, "line 3 repeats a photo"),
        ("plot,count P1,3 P2,none P3,4", {}, "line 3: 'none' may mean"),
        ("plot,count P1,3 P2,- P3,4", {}, "line 3: '-' may mean"),
    ],
)
def test_a_table_that_could_mean_two_things_is_asked_about(estimate, rows, settings, cause):
    with pytest.raises(UserError, match=cause):
        estimate(rows, **settings)


def test_a_column_of_species_gives_labels_ratios_and_rows(estimate, tmp_path):
    rows = "line,km2,species,count 1,2,cow,12 1,2,calf,4 2,3,Cow,8 2,3,calf,1"
    sampled = {"study_km2": 50, "rows": "groups"}
    assert estimate(rows, label=("calf",), **sampled)["total"] == pytest.approx(50)
    settings, heard = EstimateSettings(ratio=("calf/cow",), **sampled), Heard()
    result = api.estimate(tmp_path / "a.csv", None, None, settings, heard, tmp_path / "r.csv")
    assert result.summary[-1].startswith("calf/cow: 0.25") and "adds up" in heard
    assert sorted(pd.read_csv(tmp_path / "r.csv")["total"]) == pytest.approx([50, 200, 250])
    with pytest.raises(UserError, match="need a column species"):
        estimate("plot,count a,4 b,5", ratio=("calf/cow",))


def test_dates_are_tabled_in_order_and_found_in_any_spelling(estimate, tmp_path):
    rows = "date,plot,count 14/02/2026,a,4 14/02/2026,b,5 3/11/2025,a,1 3/11/2025,b,2"
    for day, total in (("2026-02-14", 9), ("2025-11-03", 3), ("14/02/2026", 9)):
        assert estimate(rows, occasion=day)["total"] == total
    for day in ("2025-03-11", None):
        with pytest.raises(UserError, match="holds the occasions"):
            estimate(rows, occasion=day)
    assert api.estimate(tmp_path / "a.csv", table=tmp_path / "r.csv").figures["total"] == 9
    assert pd.read_csv(tmp_path / "r.csv")["total"].tolist() == [3, 9]
