"""The page says what the result holds, in plain words, and runs nothing."""

import html
import re

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import bayesdec as bd
from tests.fits import fit_with, line_model
from tests.helpers import even_draws, point, quietly, refuses
from tests.scoring import models

COVER = bd.LossMatrix.from_actions({"leave": {0: 0, 1: 30}, "cover": 2})
NIGHTS = point([0.2] * 10 + [0.01] * 5)


@pytest.fixture
def source(tmp_path):
    def write(result, **options):
        with quietly():
            bd.report(result, tmp_path / "page.html", **options)
        return (tmp_path / "page.html").read_text("utf-8")

    return write


@pytest.fixture
def words(source):
    def read(result, **options):
        body = source(result, **options).partition("<body>")[2]
        body = re.sub(r"<[^>]*>", "", re.sub(r"</t[dh]>", " ", body))
        return " ".join(html.unescape(body).split())

    return read


def test_it_opens_with_the_counts_the_gain_and_the_chance_of_a_loss(words):
    text = words(bd.decide(NIGHTS, COVER), baseline="leave", unit="€")
    assert text.startswith(
        "Recommendation Of 15 rows, choose “cover” for 10 rows and “leave” for 5"
    )
    # The gain is 30 × Binomial(10, 0.2) - 20, which is a loss only without any frost.
    assert "expected to gain €40 in total" in text and "between −€20 and €100" in text
    chance = float(re.search(r"baseline, is ([\d.]+)%", text)[1])
    assert chance == pytest.approx(100 * 0.8**10, abs=1.5)
    assert "single best guess" in text and "posterior" not in text


def test_the_default_baseline_is_the_best_other_plan_within_the_limits(words):
    text = words(bd.decide(NIGHTS, COVER), unit="hours")
    assert "“cover” for every row" in text and "gain 8.50 hours" in text  # 5 × (2 - 0.3)
    for limits in ({"capacity": {"cover": 4}}, {"budget": 9, "spend": {"cover": 2}}):
        text = words(bd.allocate(NIGHTS, COVER, **limits))
        assert "“leave” for every row" in text and "gain 16 in total" in text
    assert "spends 8 of a budget of 9" in text
    assert "“leave” for every row" in words(bd.decide(point([0.2, 0.3]), COVER))


def test_other_baselines(words):
    decision = bd.decide(NIGHTS, COVER)
    assert "nothing to gain or lose" in words(decision, baseline=decision)
    assert "otherwise for 5 rows" in words(decision, baseline=["cover"] * 5 + ["leave"] * 10)
    assert "to lose 24 in" in words(bd.allocate(NIGHTS, COVER, {"cover": 4}), baseline=decision)
    never = bd.LossMatrix.from_actions({"leave": {0: 0, 1: np.inf}, "cover": 2})
    assert "not allowed" in words(bd.decide(NIGHTS, never), baseline="leave")
    assert "expected cost is 30 in total" in words(bd.decide(NIGHTS, never))


def test_the_closest_calls_come_first_with_their_chances(words):
    draws = [[0.9, 0.05, 0.0], [0.9, 0.09, 0.02]]
    rows = {"obs": ["far", "near", "dry"]}
    predictive = bd.Predictive.from_draws(xr.DataArray(draws, rows, ["draw", "obs"]))
    text = words(bd.decide(predictive, COVER), row_labels=True)
    assert (
        "near cover leave 0.10 50.0% dry leave cover 1.70 100.0% far cover leave 25 100.0%" in text
    )


def test_a_comparison_tells_how_map_differs_and_how_it_did(words):
    candidates = {"bayes": point([0.2] * 200), "map": point([0.2] * 100 + [0.01] * 100)}
    expected = "chooses otherwise for 100 rows, and is expected to cost $400 more"
    assert expected in words(bd.compare(candidates, COVER), unit="$")
    text = words(bd.compare(candidates, COVER, [1, 0, 0, 0] * 50), baseline="map", unit="$")
    assert "the recommendation cost $400" in text and "baseline would have cost $550 more" in text
    assert "It did worse: on the known outcomes it cost $550 more" in text  # 25 × 30 - 100 × 2
    text = words(bd.compare(candidates, COVER, ([1] + [0] * 19) * 10), unit="$")
    assert "cannot tell which is better: it cost $50 less" in text


def test_a_free_amount_and_a_test_of_two_arms(words):
    forecast = bd.Forecast.from_distribution(stats.norm([[10.0, 30.0]] * 2, 1))
    text = words(bd.decide(forecast, bd.LossFunction.squared()))
    assert "from 10 to 30" in text and "choose 20 for every row" in text and "gain 200" in text
    arms = bd.decide_draws(utility={"old": 0, "new": even_draws(stats.norm(100, 100))})
    text = words(arms)
    assert "Choose “new”" in text and "gain 100" in text and "is 15.9%" in text


def test_every_warning_reaches_the_page_also_through_files(words, tmp_path):
    models.linear()[0].to_netcdf(tmp_path / "fit.nc")
    with quietly():
        far = bd.load(tmp_path / "fit.nc").predictive(models.NEW.assign(age=1e4))
        moved = far.with_prevalence({"default": 0.1}, trained={"default": 0.5})
        demand = models.counts()[0].forecast(models.NEW.assign(age=[30, 40, 400]))
        held = bd.decide(demand, bd.LossFunction(lambda y, a: abs(y - a), bounds=(50, 60)))
        held.to_netcdf(tmp_path / "decision.nc")
        others = [bd.decide(moved), bd.decide(demand.cut([1])), bd.compare({"a": far})]
    for result in (*others, bd.load(tmp_path / "decision.nc")):
        text = words(result)
        assert "may not represent the posterior" in text and "far outside" in text
    assert "lies on a bound" in text and "Before acting" in text


def test_a_candidate_that_was_left_out_is_a_warning(words):
    with quietly():
        result = bd.compare(bd.Fit(line_model([-1.0, 1.0], [0, 1])).candidates())
    assert "Left out 'mle'" in words(result)


def test_a_result_without_shared_draws_gives_no_interval(words, tmp_path):
    bd.decide(bd.Predictive.from_draws([[0.1, 0.0], [0.3, 0.02]]), COVER).to_netcdf(tmp_path / "d")
    slopes = np.linspace(1, 2, 50)
    with quietly():
        left_out = bd.decide(fit_with(line_model(), b0=slopes / 9, b1=slopes).loo_predictive())
    for decision in (left_out, bd.load(tmp_path / "d")):
        text = words(decision)
        assert "expected to gain" in text and "does not hold what is needed" in text


def test_labels_stay_text_and_the_page_needs_nothing_else(source, words):
    hostile = '<script>alert("$x^$")</script> {{ 7 * 7 }} 猫'
    loss = bd.LossMatrix([[0, 2], [8, 0]], actions=[hostile, "</td>&"])
    predictive = bd.Predictive.from_point(pd.Series([0.1, 0.5], [hostile, "b"]))
    result = bd.compare({hostile: predictive, "<i>": predictive}, loss, [0, 1])
    page = source(result, unit=hostile)
    assert not re.search("<script|<i>|<link|url\\(|https?:", page)
    assert len(re.findall('src="data:image/png', page)) == page.count("src=") == 2
    assert hostile in words(result) and not plt.get_fignums()
    assert page == source(result, unit=hostile)


def test_sixty_actions_make_a_short_sentence_and_a_whole_list(words):
    text = words(bd.decide(bd.Predictive.from_point(np.eye(60)[[*range(60), 7]])))
    assert "“7” for 2 rows" in text and "The other 57 rows get one of 57 further" in text
    assert text.count("1 (1.6%)") == 59


def test_bad_arguments_leave_the_old_page(tmp_path):
    path, decision = tmp_path / "page.html", bd.decide(NIGHTS, COVER)
    path.write_text("old")
    with refuses("must be a Decision or a Comparison"):
        bd.report(NIGHTS, path)
    with refuses("`baseline`.*'leave', 'cover'"):
        bd.report(decision, path, baseline="nothing")
    with refuses("`unit`"):
        bd.report(decision, path, unit=3)
    with refuses("zero rows"):
        bd.report(bd.decide(point([]), COVER), path)
    with pytest.raises(OSError, match="Cannot save"):
        bd.report(decision, tmp_path / "absent" / "page.html")
    assert path.read_text() == "old"


def test_what_happened_stands_beside_the_range_that_was_foreseen(words):
    nights = {"bayes": point([0.05] * 20)}  # all are left, and cost 30 × Binomial(20, 0.05)
    text = words(bd.compare(nights, COVER, [1] + [0] * 19))
    assert "cost 30. It was expected to cost 30." in text and "between 0 and 90" in text
    assert "today's practice" in text and "no limits" not in text
    counts = pd.DataFrame({0: [3] * 20, 1: [0] * 20})
    assert "the model put" not in words(bd.compare(nights, COVER, counts))


def test_amounts_that_differ_say_by_how_much(words):
    means = np.array([[10.0, 20, 30]])
    forecasts = {
        name: bd.Forecast.from_distribution(stats.norm(means + shift, 1))
        for name, shift in {"bayes": 0, "map": [0.1, 0.25, 4]}.items()
    }
    text = words(bd.compare(forecasts, bd.LossFunction.squared()))
    assert "for 3 rows, typically by 0.25," in text and "for 2 rows, typically by 10," in text


def test_rows_are_named_only_on_request_also_in_warnings(source):
    rows = pd.DataFrame({"x": [0.5, 900.0]}, ["Ann [0417]", "Bo's 0533"])
    with quietly():
        decision = bd.decide(fit_with(line_model(), b0=[0, 1], b1=[1, 2]).predictive(rows), COVER)
    page = re.sub(r'src="[^"]*"', "", source(decision))
    assert "far outside" in page and not re.search("0417|0533|900", page)
    assert source(decision, row_labels=True).count("0533") >= 2


@pytest.mark.parametrize(
    ("centre", "sd", "shown"),
    [(1234.49, 0.01, "1,234.5028"), (40, 9, "51.53"), (2e-5, 0, "0.00002")],
)
def test_an_amount_keeps_the_digits_that_matter(words, centre, sd, shown):
    forecast = bd.Forecast.from_distribution(stats.norm(centre, sd or 1e-22))
    assert f"amount is {shown}" in words(bd.decide(forecast, bd.LossFunction.linear(9, 1)))


def test_a_minus_stays_with_its_number(source):
    page = source(bd.decide(point([0.2]), bd.LossMatrix([[-5, 0], [-5, 0]])), unit="€")
    assert '<span class="whole">−€5</span>' in page


def test_a_page_on_draws_of_a_loss_speaks_of_no_futures(words):
    loss = np.random.default_rng(0).normal([[-3.0], [1.0]], 0.3, (2, 500))
    with quietly():
        text = words(bd.decide_draws({"go": xr.DataArray(loss, dims=["chain", "draw"]), "stop": 0}))
    assert "R-hat" in text and "1,000 plausible scenarios" in text and "future" not in text


def test_a_candidate_named_by_a_number_may_be_the_baseline(words):
    result = bd.compare({1: point([0.2, 0.01]), 0: point([0.01, 0.01])}, COVER)
    assert "to follow “0”" in words(result, baseline=0)


def test_matplotlibs_settings_are_never_touched(source, monkeypatch):
    page = source(bd.decide(NIGHTS, COVER))
    with matplotlib.rc_context({"font.size": 33, "axes.facecolor": "k", "text.color": "w"}):
        with monkeypatch.context() as patch:
            patch.setattr(matplotlib.RcParams, "_set", lambda *_: pytest.fail("one was set"))
            assert source(bd.decide(NIGHTS, COVER)) == page


@pytest.mark.parametrize(
    ("noun", "one", "many"),
    [
        ("patient", "patient", "patients"),
        ("patients", "patient", "patients"),
        ("company", "company", "companies"),
        ("person", "person", "people"),
        ("branch", "branch", "branches"),
        (("ox", "oxen"), "ox", "oxen"),
        ("<b>", "<b>", "<b>s"),
    ],
)
def test_the_page_speaks_of_the_users_own_cases(words, noun, one, many):
    risks = bd.Predictive.from_draws(
        np.full((4, 15, 2), 0.5) + np.linspace(0, 0.49, 15)[:, None] * [1, -1]
    )
    result = bd.compare({"bayes": risks, "map": NIGHTS}, COVER, [0] * 15)
    text = words(result, noun=noun, title="Frost <i>& ice")
    assert text.startswith(f"Frost <i>& ice Of 15 {many}, choose") and f"every {one}" in text
    assert not re.search(r"\brows?\b", text.partition("Warnings")[0], re.IGNORECASE)


def test_a_budget_has_its_unit(words):
    plan = bd.allocate(NIGHTS, COVER, budget=9, spend={"cover": 2})
    assert "spends €8 of a budget of €9" in words(plan, unit="€")
    assert "spends 8 m² of a budget of 9 m²" in words(plan, unit="€", budget_unit="m²")
    demand = bd.Forecast.from_distribution(stats.poisson([[4.0, 9.0]]))
    text = words(bd.allocate(demand, bd.LossFunction.absolute(), budget=8), unit="€")
    assert "spends 8 of a budget of 8" in text and "Where the budget goes" in text


def test_a_warning_comes_in_plain_words_above_the_analysts(words):
    forecast = bd.Forecast.from_distribution(stats.norm([[5.0, 0.0]], 1))
    with quietly():
        decision = bd.decide(forecast, bd.LossFunction(lambda y, a: (y - a) ** 2, bounds=(-1, 1)))
    text = words(decision, noun="shop")
    assert (
        "For some shops the best amount is at the edge of the allowed range.The best action" in text
    )


def test_a_baseline_beyond_the_limits_is_named_as_such(words):
    plan = bd.allocate(NIGHTS, COVER, {"cover": 4})
    assert "does not fit within the limits" in words(plan, baseline="cover")
    assert "does not fit" not in words(plan, baseline=["cover"] * 4 + ["leave"] * 11)


def test_a_few_named_amounts_lead_the_page(words):
    means = xr.DataArray([[10.0, 20.0]], {"obs": ["north", "south"]}, ["draw", "obs"])
    demand = bd.Forecast.from_distribution(stats.norm(means, 1))
    plan = bd.allocate(demand, bd.LossFunction.squared(), budget=26)
    page = words(plan, baseline=[10, 20], row_labels=True)
    assert "8 for “north” and 18 for “south”" in page and "does not fit" in page


def test_a_cautious_plan_lists_no_closest_calls(words):
    page = words(bd.allocate(NIGHTS, COVER, cvar=0.9))
    assert "closest calls" not in page and page.index("cautious plan") < page.index("baseline")
