"""A superuser edits a certificate and mends every hash. Drawing it again must show that."""

import pytest

from linkgate.audit.checkpoints import write_checkpoint
from linkgate.audit.verify import verify
from linkgate.plpython.rules.certificates.draws import commitment
from tests.support.certificates import certified, fill
from tests.support.links import events
from tests.support.logs import edit_body, rehash, seal, undone


def test_each_forgery_is_found(db):
    fill(db, range(30))
    certified(db, 5, nonce="heron")
    (draw,), (sample,) = events(db, "draw"), events(db, "sample")
    ids = sample["body"]["sample"]
    other = next(each["id"] for each in events(db, "application") if each["id"] not in ids)
    for event, members, message in [
        (sample, {"sample": [other, *ids[1:]]}, "not the one that the seed draws"),
        (sample, {"sample": ids[:-1]}, "not of the size"),
        (sample, {"links": 29}, "counts 29 published links, and the log 30"),
        (sample, {"secret": "another"}, "its secret is not"),
        (sample, {"draw": other}, "is not a draw"),
        (sample, {"sample": "none"}, "not that of a sample"),
        (draw, {"nonce": "crane"}, "not the one that the seed draws"),
        (draw, {"commitment": commitment("another")}, "its secret is not"),
        (draw, {"root": "00" * 32}, "its root is not"),
        (draw, {"seal": 99}, "its root is not"),
        (draw, {"tier": "PROBABLE"}, "counts 30 published links, and the log 0"),
        (draw, {"confidence": 0.1}, "the confidence must be"),
    ]:
        with undone(db):
            edit_body(db, event["id"], **members)
            rehash(db)
            result = verify(db)
        assert {each.check for each in result.problems} == {"certificate"}, members
        assert message in result.problems[0].message
        assert all(each.sampled is None for each in result.certificates)


@pytest.mark.parametrize("is_new", [True, False])
def test_a_run_since_a_checkpoint_draws_a_new_certificate_again(db, signing_key, tmp_path, is_new):
    fill(db, range(9))
    if not is_new:
        certified(db, 3)
    seal(db)
    checkpoint = write_checkpoint(db, signing_key, tmp_path / "checkpoints").checkpoint
    if is_new:
        certified(db, 3)
    fill(db, [9])
    result = verify(db, since=checkpoint)
    assert (result.problems, len(result.certificates)) == ([], is_new)
