"""Tables such as people already have."""

from collections.abc import Callable
from dataclasses import dataclass, field
from uuid import UUID

CLAIM = """confidence_score integer, confidence_tier text, evidence jsonb, match_method text,
    last_reviewed timestamptz, requires_review boolean"""
PAIR = "a integer NOT NULL, b text NOT NULL"
ODD_SESSION = """SET DateStyle = 'SQL, DMY'; SET TimeZone = 'Asia/Kolkata';
    SET IntervalStyle = sql_standard; SET extra_float_digits = -3; SET bytea_output = escape;
    SET standard_conforming_strings = off; SET escape_string_warning = off"""


def pair(n):
    return {"a": n, "b": f"b:{n}"}


@dataclass
class Kind:
    """`setup` is run by the table's owner, with search_path app."""

    setup: str
    key: Callable[[int], dict] = pair
    table: str = "app.links"
    columns: dict = field(default_factory=dict)
    writes_to: Callable[[int], str] | None = None
    also_guarded: dict = field(default_factory=dict)
    afterwards: str = "SELECT true"


def plain(more="", key=PAIR, unique="a, b", then=""):
    return f"CREATE TABLE links ({key}, {CLAIM}, {more} PRIMARY KEY ({unique})) {then};"


def partitions(writes_to=None):
    # The second partition has its columns in another order, and partitions of its own.
    return Kind(
        plain(then="PARTITION BY RANGE (a)")
        + f"""CREATE TABLE low PARTITION OF links FOR VALUES FROM (0) TO (3);
        CREATE TABLE high (gone int, {CLAIM}, b text NOT NULL, a integer NOT NULL)
            PARTITION BY HASH (b);
        ALTER TABLE high DROP gone;
        CREATE TABLE high_0 PARTITION OF high FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE high_1 PARTITION OF high FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        ALTER TABLE links ATTACH PARTITION high FOR VALUES FROM (3) TO (100)""",
        writes_to=writes_to,
    )


def row_security(force):
    return Kind(
        plain("tenant name DEFAULT current_user,")
        + f"""ALTER TABLE links ENABLE ROW LEVEL SECURITY, {force} ROW LEVEL SECURITY;
        CREATE FUNCTION me() RETURNS name LANGUAGE sql RETURN current_user;
        CREATE POLICY own ON links USING (tenant = me());
        CREATE TABLE history (a integer);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO history VALUES (OLD.a); RETURN NULL; END';
        CREATE TRIGGER note AFTER UPDATE OR DELETE ON links FOR EACH ROW EXECUTE FUNCTION note()""",
        afterwards="SELECT count(*) > 5 FROM app.history",
    )


KINDS = {
    "other names and json": Kind(
        """CREATE TABLE links (
            id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, a bigint NOT NULL, score smallint,
            tier varchar(20), why json, how varchar, seen timestamptz(0), flag bool,
            job text, regime text,
            claimed_score text DEFAULT 'mine', context int DEFAULT 7, UNIQUE (a))""",
        key=lambda n: {"a": 2**60 + n},
        columns={
            "confidence_score": "score",
            "confidence_tier": "tier",
            "evidence": "why",
            "match_method": "how",
            "last_reviewed": "seen",
            "requires_review": "flag",
            "matcher": "job",
            "context": "regime",
            "claimed_score": "raw",
        },
        afterwards="SELECT bool_and(claimed_score = 'mine' AND context = 7) FROM app.links",
    ),
    "enums and domains": Kind(
        """CREATE TYPE tier AS ENUM ('SPECULATIVE', 'PROBABLE', 'VERIFIED');
        CREATE TYPE method AS ENUM ('exact', 'fuzzy', 'inferred');
        CREATE TYPE side AS ENUM ('right', 'left');
        CREATE TYPE job AS ENUM ('nightly');
        CREATE DOMAIN a_side AS side NOT NULL;
        CREATE DOMAIN a_tier AS tier;
        CREATE DOMAIN score AS smallint CHECK (VALUE BETWEEN 0 AND 100);
        CREATE DOMAIN signals AS jsonb CHECK (jsonb_typeof(VALUE) = 'array');
        CREATE DOMAIN moment AS timestamptz;
        CREATE DOMAIN flag AS boolean NOT NULL;
        CREATE DOMAIN code AS varchar(8) CHECK (VALUE LIKE 'b:%');
        CREATE DOMAIN short_code AS code;
        CREATE TABLE links (
            a a_side, b short_code, confidence_score score, confidence_tier a_tier,
            evidence signals, match_method method, last_reviewed moment, requires_review flag,
            matcher job DEFAULT 'nightly', PRIMARY KEY (a, b))""",
        key=lambda n: {"a": ["left", "right"][n % 2], "b": f"b:{n}"},
    ),
    "uuid and citext keys": Kind(
        plain(key="a uuid, b extensions.citext", unique="b, a"),
        key=lambda n: {"a": str(UUID(int=0xABC + n % 2)).upper(), "b": f"{'aB'[n % 2]}Name{n}"},
    ),
    "time keys": Kind(
        plain(key="a date, b timestamptz, c timestamp, d interval", unique="a, b, c, d"),
        key=lambda n: {
            "a": f"2020-03-{n % 2 + 1:02}",
            "b": f"2021-04-{n:02}T10:00:00.123456+02:00",
            "c": "2022-05-06T07:08:09",
            "d": "-1 day +2 hours",
        },
    ),
    "jsonb and array keys": Kind(
        plain(key="a jsonb, b int[]"),
        key=lambda n: {"a": {"id": n, "tags": ["x"]}, "b": f"{{{n},2}}"},
    ),
    "number and byte keys": Kind(
        plain(key="a numeric(8, 3), b float8, c bytea, d char(6), e bool", unique="a, b, c, d, e"),
        key=lambda n: {"a": 1.5, "b": n + 0.1234567890123, "c": "\\x5c00ff", "d": "ab", "e": True},
    ),
    "composite and array keys": Kind(
        "CREATE TYPE ref AS (site text, day date);" + plain(key="a ref, b text[]"),
        key=lambda n: {"a": f'("x, y",2020-03-{n:02})', "b": '{"p q",NULL}'},
    ),
    "quoted names": Kind(
        """CREATE TABLE "Art {Data} 100%"."Entity-""Links""'s {} %s \\" (
            "Key {0} %(a)s" int, "b""'\\ $1" text, "Score ""%I"" {}" int, "tier's" text,
            "Why?" jsonb, match_method text, "select" timestamptz, "Flag %" bool,
            "Stamp {}'\\" text, link int, PRIMARY KEY ("Key {0} %(a)s", "b""'\\ $1"))""",
        table='''"Art {Data} 100%"."Entity-""Links""'s {} %s \\"''',
        key=lambda n: {"Key {0} %(a)s": n, "b\"'\\ $1": f"{n} {{}} % ' \" \\ é"},
        columns={
            "confidence_score": 'Score "%I" {}',
            "confidence_tier": "tier's",
            "evidence": "Why?",
            "last_reviewed": "select",
            "requires_review": "Flag %",
            "link_stamp": "Stamp {}'\\",
        },
    ),
    "names that linkgate's own SQL uses": Kind(
        plain(
            "id int, link_table text, link_key text, old int, stored int, given int, element int,"
            " document int, value int, kind text, body text, name text, event_id int,",
            key="link int, place int",
            unique="link, place",
        ),
        key=lambda n: {"link": n, "place": 1},
    ),
    "generated columns and foreign keys": Kind(
        """CREATE TABLE things (a integer PRIMARY KEY);
        INSERT INTO things SELECT generate_series(1, 20);"""
        + plain(
            """id bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
            share numeric GENERATED ALWAYS AS (confidence_score / 100.0) STORED,
            bounds int[] DEFAULT '[5:6]={1,2}', odd float8 DEFAULT 'NaN',
            FOREIGN KEY (a) REFERENCES things ON DELETE CASCADE ON UPDATE CASCADE,"""
        )
        + """CREATE TABLE notes (link bigint REFERENCES links (id) ON DELETE CASCADE);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO notes VALUES (NEW.id); RETURN NULL; END';
        CREATE TRIGGER note AFTER INSERT ON links FOR EACH ROW EXECUTE FUNCTION note()""",
        afterwards="""SELECT bool_and(share = confidence_score / 100.0 AND bounds[5] = 1)
            AND count(*) = (SELECT count(*) FROM app.notes) FROM app.links""",
    ),
    "row-level security": row_security("NO FORCE"),
    "forced row-level security": row_security("FORCE"),
    "its own triggers": Kind(
        plain("updated_at timestamptz, writes int DEFAULT 0, seen bool DEFAULT false,")
        + f"""CREATE TABLE mirror ({PAIR}, {CLAIM}, PRIMARY KEY (a, b));
        CREATE FUNCTION stamp() RETURNS timestamptz LANGUAGE sql RETURN clock_timestamp();
        CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            NEW.updated_at := stamp(); NEW.writes := NEW.writes + 1;
            IF TG_OP = 'UPDATE' THEN NEW.last_reviewed := now(); END IF;
            RETURN NEW;
        END $$;
        CREATE TRIGGER touch BEFORE INSERT OR UPDATE ON links FOR EACH ROW EXECUTE FUNCTION touch();
        CREATE TRIGGER z_minimal BEFORE UPDATE ON links
            FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
        CREATE FUNCTION copy() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO mirror
            VALUES (NEW.a, NEW.b, 70, 'PROBABLE', NEW.evidence, 'exact', now(), false)
            ON CONFLICT (a, b) DO UPDATE SET confidence_score = EXCLUDED.confidence_score,
                confidence_tier = EXCLUDED.confidence_tier;
            IF TG_WHEN = 'AFTER' AND NOT NEW.seen THEN
                UPDATE links SET seen = true WHERE a = NEW.a;
            END IF;
            RETURN NEW;
        END $$;
        CREATE TRIGGER copy_before BEFORE INSERT OR UPDATE ON links
            FOR EACH ROW EXECUTE FUNCTION copy();
        CREATE TRIGGER copy_after AFTER INSERT OR UPDATE ON links
            FOR EACH ROW EXECUTE FUNCTION copy()""",
        also_guarded={"app.mirror": {"key": ["a", "b"]}},
        afterwards="SELECT confidence_score = 63 FROM app.mirror WHERE a = 5",
    ),
    "partitions through the root": partitions(),
    "partitions written directly": partitions(lambda n: "app.low" if n < 3 else "app.high"),
}
