import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from scipy.stats import chisquare

from linkgate import certificates
from linkgate.database import connect, records, scalar
from tests.support.certificates import agreed, certified, fill, sampled
from tests.support.histories import decide, record
from tests.support.links import ONE_SIGNAL, TABLE, claim, deploy, submit, upsert
from tests.support.outcomes import calibrate, factor


def open_draw(db, size=5):
    return scalar(db, "SELECT linkgate.open_draw(%s, %s)", [TABLE, size])


def test_a_sample_is_of_published_links_only_and_may_be_all_of_them(db):
    fill(db, range(6))
    upsert(db, claim(0, 95))
    submit(db, claim(6, 20))
    decide(db, "retract", 1)
    record(db, {2: "failure"})
    whole = certificates.draw(db, TABLE, 300)
    assert sorted(sampled(db, whole)) == [0, 3, 4, 5]
    assert (whole.links, whole.sampled, whole.at_most_false) == (4, 4, 4)
    record(db, {0: "success", 3: "success", 4: "success", 5: "failure"})
    (whole,) = agreed(db)
    assert (whole.state, whole.at_most_false, whole.precision) == ("finished", 1, 0.75)


def test_a_tier_is_a_set_of_its_own(db):
    fill(db, range(5))
    fill(db, range(5, 8), evidence=ONE_SIGNAL)
    drawn = certificates.draw(db, TABLE, 9, "PROBABLE")
    assert sorted(sampled(db, drawn)) == [5, 6, 7]
    assert "of the 3 PROBABLE links" in drawn.sentence
    assert certificates.latest(db, TABLE) is None
    assert agreed(db) == [certificates.latest(db, TABLE, "PROBABLE")]


def test_an_empty_table_certifies_nothing(db):
    drawn = certificates.draw(db, TABLE, target=0.98)
    assert (drawn.links, drawn.sampled, drawn.at_most_false, drawn.precision) == (0, 0, 0, None)
    assert "had no published links" in drawn.sentence
    assert not certificates.reaches(drawn, 0.5)
    assert agreed(db) == [drawn]


def test_every_link_is_as_likely_to_be_drawn(db):
    fill(db, range(10))
    draws = [sampled(db, certificates.draw(db, TABLE, 3)) for _ in range(40)]
    assert all(len(set(each)) == 3 for each in draws)
    counts = Counter(n for each in draws for n in each)
    assert chisquare([counts[n] for n in range(10)]).pvalue > 1e-7


def test_what_is_not_a_success_counts_against_until_it_is_corrected(db):
    fill(db, range(200))
    drawn = certificates.draw(db, TABLE, 50)
    first, second, third, *rest = sampled(db, drawn)
    assert (drawn.state, drawn.unanswered, drawn.at_most_false) == ("unfinished", 50, 200)
    record(db, {first: "failure", second: "partial", third: "indeterminate"})
    record(db, dict.fromkeys(rest[:22], "success"))
    (half,) = agreed(db)
    assert (half.state, half.false, half.unanswered, half.unlabelled) == ("unfinished", 1, 27, 25)
    assert "27 unanswered and counted as false" in half.sentence
    record(db, dict.fromkeys(rest, "success"))
    (done,) = agreed(db)
    assert (done.state, done.false, done.unanswered, done.at_most_false) == ("finished", 1, 2, 27)
    record(db, dict.fromkeys([first, second, third], "success"))
    (mended,) = agreed(db)
    assert (mended.corrected, mended.at_most_false) == (3, 10)
    assert mended.sentence.endswith("50 sampled, 0 false, 3 corrected to true).")


def test_an_earlier_label_counts_but_does_not_help_a_link_into_the_sample(db):
    fill(db, range(100))
    record(db, dict.fromkeys(range(30), "success"))
    drawn = certificates.draw(db, TABLE, 60)
    known = sum(n < 30 for n in sampled(db, drawn))
    assert 3 < known < 30
    assert (drawn.labelled_before, drawn.unanswered) == (known, 60 - known)
    assert agreed(db) == [drawn]


def test_a_failure_that_a_reviewer_kept_is_published_and_counts_as_false(db):
    fill(db, range(3))
    record(db, {0: "failure", 1: "failure"})
    decide(db, "reject", 0)
    drawn = certificates.draw(db, TABLE, 3)
    assert (sorted(sampled(db, drawn)), drawn.false) == ([0, 2], 1)
    assert agreed(db) == [drawn]


def test_a_word_counts_by_what_it_means_today(db):
    deploy(db, outcomes={"success": ["success", "close"]})
    fill(db, range(2))
    record(db, {0: "close", 1: "success"})
    drawn = certificates.draw(db, TABLE, 2)
    deploy(db, outcomes={"success": ["success"], "failure": ["failure", "close"]})
    assert [(each.links, each.false) for each in agreed(db)] == [(2, 1)]
    assert certificates.moved_since(db, drawn.id).removed == 1


def test_the_set_stays_fixed_while_the_table_moves(db):
    fill(db, range(100))
    drawn = certificates.draw(db, TABLE, 40)
    numbers = sampled(db, drawn)
    assert certificates.moved_since(db, drawn.id).sentence.startswith("No link has been added")
    decide(db, "retract", numbers[0])
    upsert(db, claim(numbers[1], 99))
    fill(db, range(100, 103))
    assert sampled(db, drawn) == numbers
    record(db, dict.fromkeys(numbers[1:], "success") | {numbers[2]: "failure"})
    (result,) = agreed(db)
    assert (result.links, result.false, result.unanswered, result.at_most_false) == (100, 1, 1, 12)
    assert certificates.moved_since(db, drawn.id).sentence == (
        "Since then 3 links were added and 2 removed (1 found false by the sample), so at most "
        "14 (13.9%) of today's 101 are false, even if every added link is."
    )


def test_a_table_guarded_again_has_none_of_its_earlier_links(db):
    fill(db, range(4))
    drawn = certificates.draw(db, TABLE, 2)
    table = scalar(db, "SELECT document -> 'tables' FROM linkgate.policies")
    deploy(db, tables={TABLE: None})
    deploy(db, tables=table)
    assert certificates.draw(db, TABLE, 2).links == 0
    assert certificates.moved_since(db, drawn.id).removed == 4
    assert [each.links for each in agreed(db)] == [4, 0]


def test_its_labels_calibrate(db):
    fill(db, range(100))
    certified(db, 60, false=30)
    calibrate(db)
    assert factor(db) < 10_000


def test_a_write_that_commits_after_the_draw_is_outside_it_whatever_its_id(db, dsn):
    fill(db, range(3))
    with connect(dsn) as slow, slow.transaction():
        fill(slow, [3])
        decide(slow, "retract", 0)
        fill(db, [4])
        db.execute("SET lock_timeout = '2s'")
        id = open_draw(db)
    db.execute("SELECT linkgate.seal()")
    assert sorted(sampled(db, certificates.take_sample(db, id))) == [0, 1, 2, 4]
    since = certificates.moved_since(db, id)
    assert (since.added, since.removed) == (1, 1)
    assert agreed(db)[0].links == 4


def test_no_writer_waits_for_a_draw(db, dsn):
    fill(db, range(3))
    with connect(dsn) as writer:
        writer.execute("SET lock_timeout = '1s'")
        with db.transaction():
            id = open_draw(db)
            fill(writer, [3])
            record(writer, {0: "failure"})
        with db.transaction():
            db.execute("SELECT linkgate.take_sample(%s)", [id])
            decide(writer, "retract", 1)
    assert agreed(db)[0].links == 3


def test_draws_among_writers_and_sealers_all_verify(db, dsn):
    fill(db, range(5))
    end = time.monotonic() + 1.5

    def write(first):
        with connect(dsn) as writer:
            for n in range(first, first + 10_000):
                with writer.transaction():
                    fill(writer, [n])
                    time.sleep(n % 4 / 200)
                if n % 3 == 0:
                    decide(writer, "retract", n)
                writer.execute("SELECT linkgate.seal(1)" if n % 7 == 0 else "")
                if time.monotonic() > end:
                    return

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, first) for first in (10_000, 20_000, 30_000)]
        while not all(each.done() for each in writers):
            certificates.draw(db, TABLE, 5)
        [each.result() for each in writers]
    certificates.draw(db, TABLE, 5)
    assert agreed(db)[-1].links == scalar(db, f"SELECT count(*) FROM {TABLE}_published")


def test_a_drawer_cannot_see_the_sample_before_the_draw_is_on_record(db, role):
    fill(db, range(50))
    admin = role("linkgate_admin", "pg_read_all_data")
    with admin.transaction(force_rollback=True):
        with admin.transaction():
            id = open_draw(admin)
        assert records(admin, "SELECT * FROM linkgate.draw_secrets") == []
        with pytest.raises(psycopg.DataError, match="is not committed"):
            admin.execute("SELECT linkgate.take_sample(%s)", [id])

    id = open_draw(admin)
    with admin.transaction(force_rollback=True):
        admin.execute("SELECT linkgate.take_sample(%s)", [id])
        seen = sampled(admin, certificates.find(admin, id))
    assert [each.state for each in agreed(db)] == ["opened"]
    fill(db, [50])
    for _ in range(2):
        assert sampled(admin, certificates.take_sample(admin, id)) == seen
    assert len(agreed(db)) == 1


def test_an_old_snapshot_cannot_draw(db):
    db.execute("SET default_transaction_isolation = 'repeatable read'")
    with pytest.raises(psycopg.DataError, match="old snapshot"):
        open_draw(db)
    assert certificates.draw(db, TABLE).number == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "either a size or a target"),
        (", 5, target => 0.9", "either a size or a target"),
        (", 0", "the size must be"),
        (", 5, 'SPECULATIVE'", "the tier must be"),
        (", 5, nonce => repeat('x', 201)", "the nonce is longer"),
        (", 5, confidence => 95", "the confidence must be"),
        (", 5, confidence => 'NaN'", "the confidence must be"),
        (", 5, assume => 0.99", "needs a target"),
        (", target => 1", "between 0 and 1"),
        (", target => 0.98, assume => 0.97", "above the target"),
    ],
)
def test_a_bad_request_draws_nothing(history, arguments, message):
    with pytest.raises(psycopg.DataError, match=message):
        history.execute(f"SELECT linkgate.open_draw('{TABLE}'{arguments})")
