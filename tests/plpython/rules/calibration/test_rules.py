"""Each rule of calibration, with figures worked from its formula."""

import pytest

from linkgate.plpython.rules.calibration.bands import DAY, HOUR
from linkgate.plpython.rules.calibration.factors import FactorTable
from linkgate.plpython.rules.policy import parse
from tests.support.simulation import Simulation

A = {"a": {}}


def tightened(**document):
    """Matcher a claims 90 and is right 9 times in 20: target 0.5, factor 1 - 0.8 * 0.5."""
    simulation = Simulation(**{"matchers": A, **document})
    simulation.record("no", times=11)
    simulation.record("yes", times=9)
    simulation.calibrate()
    assert simulation.factor() == 6000
    return simulation


@pytest.mark.parametrize(
    ("estimator", "observed", "target", "factor"),
    [
        ("frequentist", 2250, 2500, 4000),  # 4.5 / 20
        ("bayesian", 2500, 2777, 4221),  # 5.5 / 22; the step of 5778.4 rounds up
        ("trimmed", 1944, 2160, 3728),  # 3.5 / 18
    ],
)
def test_estimators(estimator, observed, target, factor):
    simulation = Simulation(matchers=A, calibration={"estimator": estimator})
    for word, times in (("yes", 4), ("partial", 1), ("no", 15), ("unsure", 7)):
        simulation.record(word, times=times)
    (cycle,) = simulation.calibrate()
    assert [cycle[k] for k in ("n", "observed", "target", "factor")] == [
        20,
        observed,
        target,
        factor,
    ]


@pytest.mark.parametrize(("sigmas", "move"), [(3, "hold"), (0, "tighten")])
def test_chance_alone_does_not_tighten(sigmas, move):
    simulation = Simulation(matchers=A, calibration={"sigmas": sigmas})
    simulation.record("yes", times=8)
    simulation.record("no", times=2)
    assert simulation.calibrate()[0]["move"] == move


def test_claims_of_zero_hold():
    simulation = Simulation(matchers=A)
    simulation.record("yes", score=0, times=10)
    assert simulation.calibrate()[0]["move"] == "hold"


def test_a_cycle_needs_enough_pairs_in_all_and_enough_new_ones():
    simulation = Simulation(matchers=A)
    cycles = []
    for count in (9, 1, 4, 1):
        simulation.record("no", times=count)
        cycles.append(len(simulation.calibrate()))
    assert cycles == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("application", "scores"),
    [
        ("multiply", [60, 70, 79, 60, 66, 90]),
        ("clip", [60, 70, 79, 66, 66, 90]),
        ("monotonic", [45, 52, 59, 60, 66, 90]),  # first on the line from (0, 0) to (80, 60)
    ],
)
def test_applications(application, scores):
    policy = parse({"calibration": {"application": application, "bands": [0, 80, 90]}})
    factors = {0: 10_000, 80: 7500, 90: 10_000}
    heads = {b: {"scope": "undeclared", "band": b, "factor": f} for b, f in factors.items()}
    steps = FactorTable(policy, heads).scale(None, None).steps
    assert [steps[claim].score for claim in (60, 70, 79, 80, 89, 90)] == scores


def test_a_table_refuses_heads_of_another_policy():
    with pytest.raises(ValueError, match="scopes and bands"):
        FactorTable(parse({"matchers": A}), dict(Simulation().heads.values()))


def test_invented_names_share_one_scale():
    table = Simulation(matchers=A, calibration={"locus": "context"}).table()
    assert len({id(table.scale(f"name {n}", f"context {n}")) for n in range(100)}) == 1
    assert len({id(table.scale("a", f"context {n}")) for n in range(100)}) == 1


def test_a_backlog_is_taken_oldest_first_so_failures_are_seen():
    simulation = Simulation(matchers=A)
    simulation.record("no", times=200)
    simulation.record("yes", times=403)
    cycles = simulation.calibrate()
    assert [(c["observed"], c["factor"], c.get("limited_by")) for c in cycles] == [
        (0, 2000, None),
        (10_000, 2400, None),
        (10_000, 2500, "daily_cap"),
    ]


def test_the_daily_cap_slides():
    simulation = tightened()
    factors = []
    for wait in (0, DAY - 1, 1):
        simulation.now += wait
        simulation.record("yes", times=800)
        simulation.calibrate()
        factors.append(simulation.factor())
    assert factors == [6500, 6500, 7000]


def test_a_flood_stops_rises_for_a_day_and_never_falls():
    simulation = tightened()
    simulation.record("yes", times=1981)
    anomaly, *cycles = simulation.calibrate()
    assert (anomaly["anomaly"], anomaly["count"]) == ("volume_anomaly", 2001)
    assert {cycle["limited_by"] for cycle in cycles} == {"volume_anomaly"}
    simulation.record("no", times=200)
    assert [cycle["factor"] for cycle in simulation.calibrate()] == [1200]
    simulation.now += DAY
    simulation.record("yes", times=200)
    assert simulation.calibrate()[0]["move"] == "relax"


def test_a_backlog_that_came_slowly_is_no_flood():
    simulation = Simulation(matchers=A)
    for _ in range(2):
        simulation.record("yes", times=2000)
        simulation.now += HOUR
    assert not any("anomaly" in body for body in simulation.calibrate())


def test_undeclared_names_and_contexts_get_the_lowest_factor():
    simulation = Simulation(
        matchers={"a": {"contexts": ["x", "y"]}}, calibration={"locus": "context"}
    )
    simulation.record("no", context="x", times=10)
    simulation.calibrate()
    own = simulation.step(context="x")
    assert (own.factor, own.capped_by, simulation.factor(context="y")) == (2000, None, 10_000)
    assert simulation.step(context="new") == own._replace(capped_by="a/x")
    assert simulation.step(matcher="new") == own._replace(capped_by="a/x")


def test_one_factor_for_all_keeps_each_ceiling():
    matchers = {"a": {}, "strict": {"class": "high"}}
    simulation = Simulation(matchers=matchers, calibration={"locus": "global"})
    assert [simulation.factor(matcher=name) for name in ("a", "strict", "?")] == [
        10_000,
        9500,
        9500,
    ]


def test_cold_start_is_the_lowest_of_ceiling_and_parents_band_by_band():
    simulation = tightened()
    family = {"child": {"parents": ["a"], "class": "high"}, "grandchild": {"parents": ["child"]}}
    simulation.deploy(matchers={**A, **family, "unrelated": {}})
    for name in family:
        assert (simulation.factor(90, name), simulation.factor(80, name)) == (6000, 9500)
    assert simulation.factor(90, "unrelated") == 10_000


def test_a_rename_keeps_the_factor():
    simulation = tightened()
    simulation.deploy(matchers={"b": {}})
    assert simulation.factor(matcher="b") == simulation.factor(matcher="a") == 6000


def test_a_matcher_that_returns_starts_where_it_left():
    simulation = tightened()
    simulation.deploy()
    simulation.record("yes", matcher="other", times=200)
    simulation.calibrate()
    assert simulation.factor() == 6200
    simulation.deploy(matchers=A)
    assert simulation.factor() == 6000


def test_a_lower_ceiling_clamps_and_raising_it_lifts_nothing():
    simulation = Simulation(matchers=A)
    events = simulation.deploy(matchers=A, classes={"standard": {"ceiling": 0.7}})
    assert {(event["cause"], event["factor"]) for event in events} == {("clamp", 7000)}
    assert simulation.deploy(matchers=A) == []
    assert simulation.factor() == 7000


def test_new_bands_start_from_the_lowest_that_they_overlap_and_keep_the_pairs():
    simulation = tightened()
    simulation.deploy(matchers=A, calibration={"bands": [0, 85]})
    assert (simulation.factor(84), simulation.factor(85)) == (10_000, 6000)
    simulation.record("no", score=100, times=5)
    assert simulation.calibrate()[0]["n"] == 25


def test_corrections_supersede_in_place_with_one_cycle_a_band():
    simulation = Simulation(matchers=A)
    for link in range(10):
        simulation.record("yes", link=link)
    (first,) = simulation.calibrate()
    for link in range(2, 8):
        simulation.record("no", link=link)
    (cycle,) = simulation.calibrate()
    assert (cycle["cause"], cycle["observed"], cycle["factor"]) == ("correction", 4000, 5555)
    assert cycle["supersedes"] == first["pairs"][2:8]
    assert (cycle["first"], cycle["last"]) == (first["first"], first["last"])


def test_correcting_a_pair_that_left_the_window_is_recorded_and_moves_nothing():
    simulation = Simulation(matchers=A)
    simulation.record("yes", link="old")
    simulation.record("no", times=599)
    simulation.calibrate()
    simulation.record("no", link="old")
    (cycle,) = simulation.calibrate()
    assert (cycle["cause"], cycle["move"]) == ("correction", "hold")
    assert len(simulation.state.histories["matcher:a", 90].seen) == 400


def test_a_changed_mapping_is_a_correction_and_its_revert_lifts_nothing():
    simulation = Simulation(matchers=A)
    simulation.record("unsure", times=11)
    simulation.record("yes", times=11)
    simulation.calibrate()
    mapping = {"failure": ["no", "Unsure"], "indeterminate": []}
    (cycle,) = simulation.deploy(matchers=A, outcomes=mapping)
    assert (len(cycle["supersedes"]), cycle["observed"], cycle["factor"]) == (11, 5000, 6444)
    (cycle,) = simulation.deploy(matchers=A)
    assert (cycle["observed"], cycle["factor"], cycle["limited_by"]) == (10_000, 6444, "deploy")
