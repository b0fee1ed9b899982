"""Tables of counts that could be misread."""

import pytest

from helpers import Heard
from skyfauna import api
from skyfauna.errors import UserError
from skyfauna.settings import EstimateSettings

DATES = "plot,date,count 1,A,4 2,A,4 1,B,5 2,B, 3,B, 4,B,"
STRATA = "stratum,area_km2,count H,1,10 H,1,12 L,1,0 L,1,0"


@pytest.fixture
def estimate(tmp_path):
    def run(rows, **settings):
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
