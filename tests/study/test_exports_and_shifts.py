"""What ``compare`` tested can be exported, and on a line it says which way the mass has moved."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesda
from bayesda._study import group_transport
from bayesda._tables.checks import as_histograms
from bayesda.plots._samples import facing, map_of

SIZES = 2.0 ** np.arange(12)
GROUPS = pd.Series(np.repeat(["fine", "rough"], 15), [f"s{k}" for k in range(30)], name="site")


def grains(seed, shift=0.0, widths=(1.5, 1.5), depths=(300, 300)):
    rng, second = np.random.default_rng(seed), np.arange(30) // 15
    centres = rng.normal(5.5 + shift * second, 0.4)
    curves = stats.norm.pdf(np.arange(12), centres[:, None], np.take(widths, second)[:, None])
    totals = np.take(depths, second) + rng.integers(50, size=30)
    counts = rng.multinomial(totals, curves / curves.sum(axis=1, keepdims=True))
    return pd.DataFrame(counts, GROUPS.index, [f"{x:g} µm" for x in SIZES])


LINE = bayesda.Metric.from_header(grains(0), log=True)


def test_the_rarefied_rows_are_those_that_were_tested(cli):
    table = grains(0, 1, depths=(100, 3000))
    table.iloc[3] = np.eye(12, dtype=int)[5] * 4
    tested = LINE.compare(table, GROUPS)
    with pytest.warns(bayesda.BayesdaWarning, match="'s3' have under"):
        even = bayesda.rarefy(table, labels=GROUPS)
    assert set(even.sum(axis=1)) == {tested.depth}
    assert (even <= table.drop("s3")).all(axis=None)
    assert_allclose(LINE.compare(even, GROUPS).statistic, tested.statistic)

    table.join(GROUPS).to_csv("t.csv")
    assert cli("metric", "t.csv", "--from-header", "--log", "-o", "m")[0] == 0
    cli("distances", "m", "t.csv", "--label", "site", "--rarefy", "auto", "-o", "d.npy")
    assert_allclose(np.load("d.npy"), LINE.distances(even))
    for command in ("distances", "ordinate"):
        assert "from 4 counts in row 's3'" in cli(command, "m", "t.csv")[2]
        assert "warning" not in cli(command, "m", "t.csv", "--rarefy", "no")[2]
        assert "s3" not in cli(command, "m", "t.csv", "--rarefy", 100)[1]


@pytest.mark.parametrize(
    ("headings", "points"),
    [(["X0.5", "X2"], [0.5, 2]), (["-1,5", "2,25"], [-1.5, 2.25]), (["nm-4", "nm-1e1"], [4, 10])],
)
def test_headings_as_people_write_them(headings, points):
    metric = bayesda.Metric.from_header(pd.DataFrame([[1, 1]], columns=headings))
    assert_allclose(metric.ground_cost[0, 1], np.ptp(points))


@pytest.mark.parametrize("odd", ["depth", "2 mm", "1-2 µm"])
def test_a_heading_unlike_the_rest_is_refused(odd):
    with pytest.raises(ValueError, match=f"'{odd}' are not one number"):
        bayesda.Metric.from_header(grains(0).assign(**{odd: 1}))


def test_a_shift_is_found_and_its_direction_is_named(tmp_path):
    table = grains(0, 1.0)
    (found,) = LINE.compare(table, GROUPS, rarefy=False).shifts.itertuples()
    centres = (table @ np.arange(12) / table.sum(axis=1)).groupby(GROUPS).mean()
    assert_allclose(found.shift, centres["rough"] - centres["fine"])
    assert "towards the end at 1 µm" in repr(LINE.compare(table, GROUPS, reference="rough"))
    bayesda.report(LINE, tmp_path / "r.html", table + 0.3, GROUPS, rarefy=False)
    page = Path(tmp_path / "r.html").read_text(encoding="utf-8")
    assert "the mass of rough has shifted towards the end at 2048 µm" in page
    assert "Against the fixed distances" not in page


@pytest.mark.parametrize("nuisance", [{}, {"depths": (60, 3000)}, {"widths": (1, 2)}])
def test_no_shift_is_claimed_without_one(nuisance):
    results = (LINE.compare(grains(k, **nuisance), GROUPS, permutations=99) for k in range(40))
    assert sum(x.shifts["q_value"].item() <= 0.05 for x in results) <= 5


def test_trades_are_resampled_only_when_they_are_used(monkeypatch):
    plans, plan = [], group_transport.GroupTransport._plan
    monkeypatch.setattr(
        group_transport.GroupTransport, "_plan", lambda *x: plans.append(1) or plan(*x)
    )
    result = LINE.compare(grains(0, 1.0), GROUPS)
    assert len(plans) == 1
    assert result.trades["lower"].notna().all()
    assert len(plans) == 201


def test_two_maps_face_the_same_way():
    whole = map_of(LINE, as_histograms(grains(0, 1.0)))
    mirrored = map_of(LINE, as_histograms(grains(0, 1.0)[5:]))
    for signs in ([1, -1], [-1, 1]):
        turned = facing(whole, mirrored._replace(points=mirrored.points * signs))
        assert (np.sum(turned.points[5:] * mirrored.points * signs, axis=0) > 0).all()
