import pytest

from linkgate.sharding.shard_list import read_shards
from tests.support.clusters import PASSWORD, linkgate

EAST = f'[shards.east]\ndsn = "dbname=east password={PASSWORD}"\nremainder = 1\n'
WEST = '[shards.west]\ndsn = "dbname=west"\nremainder = 0\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_shards_come_in_order_with_paths_beside_the_list(tmp_path, encoding):
    path = tmp_path / "shards.toml"
    path.write_text(EAST + WEST + 'key = "keys/w.pem"\n', encoding, newline="\r\n")
    west, east = shards = read_shards(path)
    assert (west.key, east.key) == (tmp_path / "keys/w.pem", tmp_path / "east.pem")
    assert (east.site, east.remainder, east.modulus) == ("east", 1, 2)
    assert PASSWORD not in repr(shards)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must hold shards"),
        ("[[shards]]\ndsn = 'x'", "must hold shards"),
        (EAST, "no shard has remainder 0"),
        (EAST + WEST.replace("0", "1"), "no shard has remainder 0"),
        (EAST.replace('"\n', "\n"), "line 2 is not TOML"),
        (EAST.replace("= 1", "= true"), "a whole number"),
        (EAST.replace("east]", '"East; 1"]'), "cannot name a shard"),
        (EAST.replace("remainder", "remaindr"), "lacks its dsn or its remainder"),
        (EAST + f"password = '{PASSWORD}'", "has 'password'"),
        (EAST + "site = ' '", "is blank"),
        (EAST + "checkpoints = 'east'", "together"),
        (EAST + WEST + "key = 'east.pem'", "the same key"),
        (EAST + WEST + "site = 'east'", "the same site"),
        (EAST.replace("password=", ""), "cannot be read"),
        (WEST.replace("dbname=west", f"postgresql://u:a@{PASSWORD}@/db"), "cannot be read"),
    ],
)
def test_a_mistake_is_named_and_no_password_is(tmp_path, text, message):
    path = tmp_path / "shards.toml"
    path.write_text(text)
    assert message in linkgate("shards", "keygen", "--shards", path, expect=2).stderr


def test_a_list_and_a_dsn_do_not_go_together(tmp_path):
    words = ["load", "-", "--table", "t", "--shards", tmp_path / "shards.toml", "--dsn", "dbname=x"]
    assert "Leave out --dsn" in linkgate(*words, expect=2).stderr
