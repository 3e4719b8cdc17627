import pytest

from linkgate.calibration import federation
from linkgate.database import connect
from tests.support.links import deploy
from tests.support.outcomes import judged
from tests.support.servers import temporary_database


def test_a_shard_that_lost_shared_bundles_is_refused_until_renamed(server, template, db, tmp_path):
    key = federation.create_key(tmp_path / "east.pem")
    listed = {"public_key": federation.public_key(key)}
    deploy(db, federation={"sites": {"east": listed}})
    with temporary_database(server, template) as dsn, connect(dsn) as east:
        judged(east, range(5), "success")
        federation.share(east, "east", key, db)
    with temporary_database(server, template) as dsn, connect(dsn) as restored:
        for numbers in ([9], [10]):  # its own bundle 1, and then a bundle 2
            judged(restored, numbers, "failure")
            with pytest.raises(federation.BundleRefused, match="no longer has the bundle 1"):
                federation.share(restored, "east", key, db)
        deploy(db, federation={"sites": {"east": None, "east_2": listed}})
        assert [each.recorded for each in federation.share(restored, "east_2", key, db)] == [2]
