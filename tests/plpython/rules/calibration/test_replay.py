"""What a replay says of a lineage that someone rewrote, hashes and all."""

import pytest

from linkgate.plpython.rules.calibration.replay import Replay
from tests.support.simulation import Simulation, replayed


@pytest.fixture(scope="module")
def events():
    simulation = Simulation(matchers={"a": {}}, classes={"standard": {"window": 10}})
    simulation.record("no", link="first")
    simulation.record("no", times=19)
    simulation.record("yes", times=90)
    simulation.calibrate()
    simulation.record("yes", link="first")
    simulation.calibrate()
    return simulation.events


def altered(events, index, **members):
    *head, body, hash = events[index]
    return [*events[:index], (*head, {**body, **members}, hash), *events[index + 1 :]]


def indexes(events, *kinds):
    return [index for index, event in enumerate(events) if event[2] in kinds]


def test_removing_any_event_is_noticed(events):
    assert replayed(events)[1] == []
    assert {event[2] for event in events} == {"policy", "factor", "outcome", "intake", "anomaly"}
    for index in range(len(events)):
        assert replayed(events[:index] + events[index + 1 :])[1], events[index]


def test_a_factor_off_by_one_digit_is_named(events):
    for index in indexes(events, "factor"):
        _, problems = replayed(altered(events, index, factor=events[index][5]["factor"] - 1))
        assert problems[0].startswith(f"factor event {index + 1} differs from its replay: factor")


def test_an_invented_factor_is_named(events):
    id, *rest = events[-1]
    (problem,) = replayed([*events, (id + 1, *rest)])[1]
    assert "follows from no outcome or deploy" in problem


def test_a_rewritten_outcome_changes_the_cycle(events):
    forged = altered(events, indexes(events, "outcome")[3], outcome="success", word="yes")
    assert "observed is 0, not 1000" in replayed(forged)[1][0]


def test_a_link_that_counts_twice_is_named():
    simulation = Simulation()
    simulation.record("yes", link=1)
    simulation.latest.clear()
    simulation.record("yes", link=1)
    assert "supersedes is null" in replayed(simulation.events)[1][0]


def test_failures_kept_from_calibration_are_named():
    simulation = Simulation()
    simulation.record("yes", times=10)
    simulation.record("no")
    hidden = simulation.inbox.pop()
    simulation.calibrate()
    (problem,) = replayed(simulation.events)[1]
    assert problem.endswith(f"skips outcome event {hidden.id}")


def test_an_outcome_that_commits_late_counts_when_it_does():
    simulation = Simulation()
    simulation.record("no", times=15)
    late = [pair.id for pair in simulation.inbox[:5]]
    simulation.calibrate(uncommitted=late)
    assert simulation.calibrate()[0]["pairs"][10:] == late
    assert replayed(simulation.events)[1] == []


@pytest.mark.parametrize("junk", [None, "text", -1, 1.5, [], [[]], {}])
def test_junk_in_any_member_raises_nothing_and_is_noticed_in_a_factor(events, junk):
    for kind in ("policy", "outcome", "intake", "anomaly", "factor"):
        index = indexes(events, kind)[-1]
        for member in events[index][5]:
            _, problems = replayed(altered(events, index, **{member: junk}))
            assert problems or kind in ("outcome", "intake")


def test_what_grows_is_in_the_store():
    simulation = Simulation(classes={"standard": {"window": 10}})
    for _ in range(50):
        simulation.record("yes", times=10)
        simulation.calibrate()
    store = {}
    replay = Replay(store)
    assert not any(replay.feed(*event) for event in simulation.events)
    assert len(store) == 2 * 500  # each link's pair, and the link of each pair


def test_pairs_wait_in_the_store_and_one_that_is_alone_is_then_forgotten():
    simulation, store = Simulation(), {}
    simulation.record("yes", times=4500)
    replay, recorded = Replay(store), len(simulation.events)
    assert not any(replay.feed(*event, is_alone=True) for event in simulation.events)
    assert len(store) == 2
    simulation.calibrate()
    assert not any(replay.feed(*event) for event in simulation.events[recorded:])
    assert (replay.finish(), store) == ([], {})
