"""Two small tables of synthetic artists, and the policy's mappings to them."""

from tests.support.links import deploy

MAPPINGS = {
    "a": {
        "table": "art.a",
        "id": "id",
        "fields": ["name", "born"],
        "labels": ["Name", "Born"],
        "url": "https://a.example/artists/{id}?name={name}",
    },
    "b": {"table": "art.b", "id": "Ref", "fields": ["title", "born"], "labels": ["name", "Born"]},
}


def map_records(db, count=12):
    """Table a has whole numbers for ids, and table b has ids with their prefix."""
    db.execute(f"""
        CREATE SCHEMA art;
        CREATE TABLE art.a (id int PRIMARY KEY, name text, born int);
        CREATE TABLE art.b ("Ref" text PRIMARY KEY, title text, born text);
        INSERT INTO art.a SELECT n, 'Ada Lind ' || n, 1900 + n FROM generate_series(1, {count}) n;
        INSERT INTO art.b SELECT 'b:' || id, 'Ada Lynd ' || id, born FROM art.a;
        GRANT USAGE ON SCHEMA art TO linkgate_reviewer;
        GRANT SELECT ON art.a, art.b TO linkgate_reviewer""")
    deploy(db, records=MAPPINGS)
