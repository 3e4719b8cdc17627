"""A program written against 0.1.0, which runs each command that has --json, on synthetic links.

Add to it for a later release, and change nothing that is here.
"""

import json
import shlex
import tempfile
from contextlib import chdir, contextmanager
from pathlib import Path

from click.testing import CliRunner
from psycopg.conninfo import make_conninfo
from psycopg.types.json import Jsonb

from linkgate.cli import main
from linkgate.database import connect, scalar
from tests.support.links import ONE_SIGNAL, TABLE, claim, insert, key
from tests.support.servers import VERSION

GROUPS = {"federation", "policy", "prove", "review", "server", "shards"}
SIGNED = "--checkpoint checkpoints --public-key audit.key.pub"
OLD_TABLE = """CREATE TABLE public.old AS
    SELECT source_id, target_id, confidence_score, confidence_tier, evidence, match_method,
           last_reviewed, requires_review FROM db2.entity_links;
    ALTER TABLE public.old ADD PRIMARY KEY (source_id, target_id);
    UPDATE public.old SET evidence = NULL WHERE source_id = 'a:1'"""


class Tour:
    def __init__(self):
        self.answers, self.dsn = [], "no database yet"

    def text(self, line, exits=0, dsn=None):
        runner = CliRunner(env={"LINKGATE_DSN": dsn or self.dsn})
        result = runner.invoke(main, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == exits, f"linkgate {line}\n{result.output}"
        return result.stdout

    def run(self, line, exits=0, dsn=None):
        answer = json.loads(self.text(f"{line} --json", exits, dsn))
        words = line.split()
        self.answers.append((" ".join(["linkgate", *words[: 1 + (words[0] in GROUPS)]]), answer))
        return answer

    def call(self, db, function, *arguments):
        values = [Jsonb(each) if isinstance(each, dict | list) else each for each in arguments]
        answer = scalar(
            db, f"SELECT linkgate.{function}({', '.join(['%s'] * len(values))})", values
        )
        self.answers.append((f"function {function}", answer))

    def database(self, name):
        with connect(self.dsn) as db:
            db.execute(f"CREATE DATABASE {name}")
        return make_conninfo(self.dsn, dbname=name)


@contextmanager
def toured():
    """Yield the DSN of the database that it used, and each (command or function, JSON) it got."""
    tour = Tour()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        tour.dsn = tour.run(f"server start --dir db --version {VERSION} --set fsync=off")["dsn"]
        try:
            tour.run("server dsn --dir db")
            with connect(tour.dsn) as db:
                for part in (_policy, _links, _reviews, _functions, _sweeps, _audit, _other_sites):
                    part(tour, db)
            yield tour.dsn, tour.answers
        finally:
            tour.run("server stop --dir db --mode immediate")


def _write_lines(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def _amend(text):
    with open("policy.toml", "a") as file:
        file.write(text)


def _link(n):
    return shlex.quote(json.dumps(key(n)))


def _policy(tour, db):
    tour.run("install --starter")
    tour.run("schema")
    tour.text("policy init")
    _amend("[matchers.names]\n")
    tour.run("policy check")
    tour.run("policy diff")
    tour.run("policy deploy -m declare --amend")
    tour.run("policy log")
    tour.run("policy show")
    tour.run("policy show --resolved")
    Path("change.sql").write_text(f"TRUNCATE {TABLE};")
    tour.run("lint change.sql", exits=1)
    Path("evidence.json").write_text(json.dumps(ONE_SIGNAL))
    tour.run("assess evidence.json --score 90")


def _links(tour, db):
    links = [claim(n, matcher="names") for n in (*range(1, 9), *range(100, 120))]
    links += [claim(10, 30), claim(11, 101), claim(12, evidence=ONE_SIGNAL)]
    _write_lines("links.jsonl", links)
    tour.run(f"load links.jsonl --table {TABLE} --dry-run")
    tour.run(f"load links.jsonl --table {TABLE} --run first --rejects rejects.csv")
    tour.run("decisions --run first")
    tour.run("decisions --run first --reason speculative")
    words = {n: "success" if n % 5 < 3 else "failure" for n in (*range(100, 120), 999)}
    _write_lines("outcomes.jsonl", [key(n) | {"outcome": word} for n, word in words.items()])
    _write_lines("drops.jsonl", [claim(n, 55, matcher="names") for n in range(1, 6)])
    tour.run(f"load drops.jsonl --table {TABLE}")
    tour.run(f"outcomes outcomes.jsonl --table {TABLE}")
    tour.run("calibrate")
    tour.run("factors")
    tour.run("factors --matcher names")


def _reviews(tour, db):
    item = scalar(db, "SELECT min(id) FROM linkgate.review_queue")
    tour.run("review list")
    tour.run("review list --db1")
    tour.run(f"review show {item}")
    tour.run(f"review sample --table {TABLE} --size 3 --seed 1")
    tour.run(f"review approve {item} -m checked")
    tour.run(f"review reject --table {TABLE} --key {_link(2)} -m checked")
    tour.run(f"review retract --table {TABLE} --key {_link(3)} -m checked")
    tour.run("review list --retracted")
    tour.run(f"review reinstate --table {TABLE} --key {_link(3)} -m checked")
    db.execute(f"UPDATE {TABLE} SET requires_review = true WHERE source_id = 'a:8'")
    insert(db, claim(13, evidence=[{"signal_name": "a", "weight": 1, "source": "inference"}]))
    tour.run(f"review promote --table {TABLE} --key {_link(13)} -m checked")


def _functions(tour, db):
    for function in ("check", "submit"):
        for link in (claim(20, matcher="names"), claim(21, 101), claim(6, 55, matcher="names")):
            tour.call(db, function, TABLE, link)
    tour.call(db, "describe", TABLE)
    tour.call(db, "assess", ONE_SIGNAL)
    tour.call(db, "record_outcome", TABLE, key(20), "success")
    tour.call(db, "record_outcomes", TABLE, [{"key": key(7), "outcome": "success"}, {}])
    tour.call(db, "calibrate")
    for function, n in (("approve", 4), ("reject", 5)):
        item = "SELECT id FROM linkgate.review_queue WHERE link_key = %s"
        tour.call(db, function, scalar(db, item, [Jsonb(key(n))]), "checked")
    for function in ("retract", "reinstate"):
        tour.call(db, function, TABLE, key(7), "checked")
    tour.call(db, "seal")
    tour.call(db, "explain", TABLE, key(20))


def _sweeps(tour, db):
    db.execute(OLD_TABLE)
    _amend('[tables."public.old"]\nkey = ["source_id", "target_id"]\n')
    _amend("[classes.standard]\nceiling = 0.8\n")
    tour.run("policy plan")
    tour.run("policy deploy -m adopt --amend")
    tour.run("adopt public.old")
    tour.run(f"rescore --table {TABLE}")
    tour.run("detach public.old -m migrate")
    tour.run("attach public.old -m migrated")
    tour.run("policy revert 2 -m undo --amend")


def _audit(tour, db):
    tour.run("seal")
    tour.run("checkpoint --key audit.key --new-key example.org/links")
    tour.run("checkpoint --key audit.key --dir checkpoints")
    (first,) = Path("checkpoints").glob("*.checkpoint")
    insert(db, claim(30, 30))
    db1 = shlex.quote(tour.database("db1"))
    tour.run(
        f"worker --once --db1-dsn {db1} --checkpoint-key audit.key --checkpoint-dir checkpoints"
    )
    for n in (1, 6, 20):
        tour.run(f"explain {TABLE} {_link(n)}")
    event = scalar(db, "SELECT min(id) FROM linkgate.lineage")
    tour.run(f"prove event {event} --checkpoint checkpoints")
    for proof in (f"link {TABLE} {_link(1)} --checkpoint", f"consistency {first}"):
        Path("proof").write_text(tour.run(f"prove {proof} checkpoints")["proof"], "utf-8")
        tour.run("prove check proof --public-key audit.key.pub")
    tour.run("export lineage.jsonl")
    prefixes = "--prefix a https://example.org/a/ --prefix b https://example.org/b/"
    tour.run(f"export links.sssom.tsv --format sssom --table {TABLE} {prefixes}")
    tour.run(f"verify {SIGNED}")
    damaged = Path("lineage.jsonl").read_text("utf-8").replace("checked", "chucked")
    Path("damaged.jsonl").write_text(damaged, "utf-8")
    tour.run(f"verify --file damaged.jsonl {SIGNED}", exits=1)
    tour.run(f"report --output report.html {SIGNED}")
    tour.run("status")


def _other_sites(tour, db):
    shards = {name: tour.database(name) for name in ("east", "west")}
    Path("shards.toml").write_text(
        "".join(
            f"[shards.{name}]\ndsn = {json.dumps(dsn)}\nremainder = {remainder}\n"
            for remainder, (name, dsn) in enumerate(shards.items())
        )
    )
    public_key = tour.run("federation keygen london.pem")["public_key"]
    tour.run("federation export bundle.json --site london --key london.pem")
    Path("policy.toml").unlink()
    tour.text("policy init")
    _amend(f'[federation.sites.london]\npublic_key = "{public_key}"\n')
    tour.run("shards install --starter")
    _amend(tour.text("shards keygen"))
    tour.run("shards keygen")
    tour.run("shards deploy -m share --amend")
    tour.run(f"load links.jsonl --table {TABLE} --shards shards.toml")
    tour.run(f"outcomes outcomes.jsonl --table {TABLE} --shards shards.toml")
    for name in ("share", "status", "verify", "coordinator"):
        tour.run(f"shards {name}")
    tour.run("federation import bundle.json", dsn=shards["east"])
    tour.run("takeover", dsn=shards["east"])
    tour.run("uninstall", dsn=shards["west"])
