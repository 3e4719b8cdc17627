import random
import re
import tomllib

import pytest

from linkgate.errors import BadInput
from linkgate.plpython.rules.names import is_storable
from linkgate.plpython.rules.policy import parse
from linkgate.policy.file import policy_text, read_policy, starter_policy, to_toml
from linkgate.reference.policy import page
from tests.support.paths import ROOT

SOURCE = '# “Notes”\n[matchers."Müller"]\nclass = "high"\n'


@pytest.fixture
def path(tmp_path):
    return tmp_path / "policy.toml"


def complaint(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(BadInput) as caught:
        read_policy(path)
    return str(caught.value).replace(str(path), "FILE")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_a_file_reads_the_same_however_it_was_saved(path, encoding, newline):
    path.write_bytes(SOURCE.replace("\n", newline).encode(encoding))
    assert policy_text(path) == SOURCE
    assert read_policy(path).class_of("Müller").name == "high"


def test_each_mistake_has_its_line(path):
    text = """[calibration]
bands = [
  [0],
]
margn = 0.1
[tables."db2.links"]
columns = { evidnce = "why" }
[matchers]
a.class = "hihg"
"""
    head, *lines = complaint(path, text).splitlines()
    assert head == "the policy has 5 mistakes"
    assert [line.split(": ")[:2] for line in lines] == [
        ["FILE:2", "calibration.bands"],
        ["FILE:5", "calibration.margn"],
        ["FILE:6", 'tables."db2.links".key'],
        ["FILE:7", 'tables."db2.links".columns.evidnce'],
        ["FILE:9", "matchers.a.class"],
    ]
    assert lines[1].endswith("Did you mean margin?")


@pytest.mark.parametrize(
    ("line", "allowed"),
    [
        ('cardinality = "1:1"', '"many_to_many", "one_to_many", "many_to_one", "one_to_one"'),
        ('cardinality = "one-to-one"', 'Did you mean "one_to_one"?'),
        ('keep = "first"', '"best", "latest"'),
        ('symmetric = "yes"', "true or false"),
        ('dataset = "source"', '"prefix", or a list of two columns'),
        ('dataset = ["site"]', '"prefix", or a list of two columns'),
        ('ends = ["a", "b"]', "two lists of key columns"),
        ('ends = [["a"], ["c"]]', "Use a, b."),
        ('records = "moma"', "two names, one for each end"),
        ('records = ["moma", "nga"]', "Add [records.moma]."),
    ],
)
def test_a_bad_value_for_a_table_gets_its_line_and_what_is_allowed(path, line, allowed):
    mistake = complaint(path, f'[tables."db2.links"]\nkey = ["a", "b"]\n{line}\n').splitlines()[1]
    assert mistake.startswith(f'FILE:3: tables."db2.links".{line.split()[0]}: ')
    assert allowed in mistake


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("audit = “auto”", "curly quotes"),
        ("score_drop =\u00a020", "non-breaking"),
        ("margin = 0,03", "with a point"),
        ("max_claim_age = 24h", "double quotes"),
        ("durable = True", "lower case"),
        ("score_drop: 20", "no colon"),
        ("[gate]", "set earlier"),
        ('key = ["a",', "close each quote and bracket"),
    ],
)
def test_a_slip_of_syntax_gets_advice(path, line, advice):
    message = complaint(path, f"[gate]\n{line}\n")
    assert message.startswith("FILE:2: ")
    assert advice in message


def test_what_is_no_policy(path):
    assert "FILE:2: has bytes that are not text" in complaint(path, "#é\n#".encode() + b"\xff")
    assert "nested too deeply" in complaint(path, "a = " + "[" * 5000)
    assert "too long" in complaint(path, "a = " + "1" * 5000)
    assert "over 4 MB" in complaint(path, "#" * 5_000_000)
    with pytest.raises(BadInput, match="policy init"):
        read_policy(path.with_name("missing.toml"))


def test_damaged_files_are_read_or_refused_in_plain_text(path):
    scraps = [*(bytes([byte]) for byte in b"\0\xff\r\n\"'[]{}.=#"), b"", b'"""', b"\\ud800"]
    scraps += [b"nan", b"-inf", b"1e999", b"1979-05-27", b"[[tables]]\n", b"\xff\xfe", b"9" * 30]
    chance, whole, refusals = random.Random(1), to_toml(parse({}).document).encode(), []
    for _ in range(300):
        data = whole
        for _ in range(chance.choice([1, 1, 3])):
            at = chance.randrange(len(data))
            data = data[:at] + chance.choice(scraps) + data[at + chance.choice([0, 1, 3, 30]) :]
        path.write_bytes(data)
        try:
            policy = read_policy(path)
        except BadInput as error:
            refusals.append(str(error))
        else:
            assert parse(tomllib.loads(to_toml(policy.document))) == policy
    assert 200 < len(refusals) < 300
    assert all(map(is_storable, refusals))


def test_the_starter_guards_three_tables_with_the_defaults():
    names = ("entity_links", "identity_matches", "cross_platform_connections")
    tables = {f"db2.{name}": {"key": ["source_id", "target_id"]} for name in names}
    assert parse(tomllib.loads(starter_policy())) == parse({"tables": tables})


def test_the_starters_examples_work_and_come_back_from_toml():
    policy = parse(tomllib.loads(re.sub(r"(?m)^# (?=\[|\w+ = )", "", starter_policy())))
    assert policy.matchers["nightly_splink_v2"].parents == ("nightly_splink",)
    table = policy.tables["db2.entity_links"]
    assert (table.cardinality, table.keep, table.symmetric) == ("one_to_one", "best", True)
    assert (table.dataset, table.records) == ("prefix", tuple(policy.records))
    assert not table.ends_are_implied
    assert parse(tomllib.loads(to_toml(policy.document))) == policy


def test_the_reference_is_current():
    committed = ROOT / "docs/reference/policy.md"
    assert committed.read_text() == page(), "run the command at the top of the page"
