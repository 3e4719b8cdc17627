"""The nightly benchmark runs the job that it describes, and names the goals that it misses."""

from bench import nightly
from bench.nightly import Cost, Night


def test_most_synthetic_links_change_and_the_log_verifies(db, server, dsn, tmp_path):
    steps = nightly.steps_of(*nightly.write_synthetic(tmp_path, 600), "reconcile")

    done = nightly.night(server, dsn, steps)

    assert (done.links, list(done.steps)) == (600, [*steps, nightly.WHOLE])
    assert 0.6 < done.changed / done.links < 0.8


def test_a_slow_step_a_growing_cost_and_too_many_bytes_are_named():
    def night(links, bytes_each, **seconds):
        steps = {name: Cost(each, each, 50, 50) for name, each in seconds.items()}
        return Night(links, 0, links * bytes_each, steps)

    small, large = night(100, 2900, load=1, outcomes=1), night(1000, 3100, load=10, outcomes=16)

    assert nightly.report("t", small, small, "wall") == []
    assert nightly.report("t", large, small, "wall") == [
        f"{goal} (t, 1,000)" for goal in ("bytes a link", "outcomes", "growth of outcomes")
    ]


def test_a_typical_night_has_the_median_of_each_figure():
    nights = [Night(10, 7, size, {"load": Cost(size, 9 - size, 1, 2)}) for size in (8, 1, 2)]
    assert nightly.typical(nights) == Night(10, 7, 2, {"load": Cost(2, 7, 1, 2)})
