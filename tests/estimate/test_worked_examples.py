"""The published examples in the public data, through the command."""

import json

import pandas as pd
import pytest

from skyfauna import api
from skyfauna.errors import UserError
from skyfauna.settings import EstimateSettings


@pytest.fixture(scope="module")
def expected(data):
    return json.loads((data / "estimators" / "expected.json").read_text())


def estimate(path, **settings):
    return api.estimate(path, estimating=EstimateSettings(**settings)).figures


def test_larkspur(data, expected):
    got = estimate(data / "estimators" / "ratio_larkspur.csv", study_km2=5897e-6, units=150)
    want = expected["ratio_larkspur"]["recomputed"]
    assert (got["total"], got["se"]) == pytest.approx((want["total"], want["se_jolly2"]))
    assert got["estimator"] == "jolly"


def test_moose_in_strata(data, expected, tmp_path):
    want, blocks = (
        expected["ratio_moose"]["recomputed"],
        data / "estimators" / "ratio_moose_blocks.csv",
    )
    rows = [f"{name};{want[name]['Z']};{want[name]['N']}" for name in "LMH"]
    (tmp_path / "strata.csv").write_text("\n".join(["Stratum;Area (km²);Units", *rows]))
    got = estimate(blocks, study_area=tmp_path / "strata.csv")
    for name, figures in {"all": got, **got["strata"]}.items():
        own = want.get(name) or want[name.upper()]
        assert (figures["total"], figures["se"]) == pytest.approx((own["total"], own["se_jolly2"]))
    with pytest.raises(UserError, match="stratified sample"):
        estimate(blocks)


def both(got):
    ht, hh = got["horvitz_thompson"], got["hansen_hurwitz"]
    return {
        "ht_total": got["total"],
        "ht_var_total": ht["se"] ** 2,
        "hh_total": hh["total"],
        "hh_var_total": hh["se"] ** 2,
    }


@pytest.mark.parametrize("dropped", [[], ["network", "m"]])
def test_thompsons_figure_1(dropped, data, expected, tmp_path):
    plots = pd.read_csv(data / "estimators" / "acs_thompson1990_fig1.csv").drop(columns=dropped)
    plots.to_csv(tmp_path / "plots.csv", index=False)
    assert both(estimate(tmp_path / "plots.csv")) == pytest.approx(
        expected["acs_fig1"]["recomputed"]
    )


def test_thompsons_exercise_from_the_sampled_plots_alone(expected, tmp_path):
    rows = ["a,1,yes", "a,2,no", "b,1,yes", "b,2,no", "b,3,no", *[",0,yes"] * 98]
    (tmp_path / "plots.csv").write_text("\n".join(["network,count,initial", *rows]))
    want = expected["acs_thompson2002_ch24_ex2"]["recomputed"]
    assert both(estimate(tmp_path / "plots.csv", units=1000)) == pytest.approx(want)
    with pytest.raises(UserError, match="Give --units"):
        estimate(tmp_path / "plots.csv")


def test_thompsons_table_1(data, tmp_path):
    for row in pd.read_csv(
        data / "estimators" / "acs_thompson1990_table1_recomputed.csv"
    ).itertuples():
        plots = [
            f"{x},0,{y},{int(y in (row.y1, row.y2))}" for x, y in enumerate([1, 0, 2, 10, 1000])
        ]
        (tmp_path / "line.csv").write_text("\n".join(["x,y,count,initial", *plots]))
        got = both(estimate(tmp_path / "line.csv", condition=5, units=5))
        assert (got["ht_total"] / 5, got["hh_total"] / 5) == pytest.approx(
            (row.ht_mean, row.hh_mean)
        )


def test_icy_bay_as_a_census_and_as_strips_of_its_study_area(data):
    seals = data / "surveys" / "icy-bay-seals.csv"
    census = estimate(seals)
    assert (census["total"], census["se"], census["estimator"]) == (1002, 0, "census")
    got = estimate(seals, study_area=data / "surveys" / "icy-bay-study-area.wkt")
    assert got["total"] == pytest.approx(1002 * got["study_km2"] / (2080 * 9636e-6), rel=0.05)
    assert "strips" in got["method"]


def test_dates_are_not_pooled_unasked(data):
    ducks = data / "surveys" / "nysted-ducks.csv"
    with pytest.raises(UserError, match="occasions 2001-01-10"):
        estimate(ducks)
    assert estimate(ducks, occasion="2001-02-10")["total"] == 6013
