"""Tables on disk for what must be sorted or looked up later."""

import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, MutableMapping
from typing import Any, Generic, TypeVar
from zlib import crc32

from msgspec import Raw, msgpack

T = TypeVar("T")

_BATCH = 2000
_BUCKETS = 512
_BYTES_HELD = 3_000_000
_pack = msgpack.Encoder().encode


class Spool:
    """One table. Rows are written in batches, and `query` sees them all."""

    def __init__(self, scratch: "Scratch", name: str, columns: str) -> None:
        self._database = database = scratch.database
        database.execute(f"CREATE TABLE {name} ({columns})")
        width = len(database.execute(f"SELECT * FROM {name}").description)
        self._insert = f"INSERT OR IGNORE INTO {name} VALUES ({', '.join('?' * width)})"
        self._waiting: list[tuple[Any, ...]] = []

    def add(self, *row: Any) -> None:
        self._waiting.append(row)
        if len(self._waiting) >= _BATCH:
            self.flush()

    def query(self, sql: str, *values: Any) -> Iterator[Any]:
        self.flush()
        return self._database.execute(sql, values)

    def flush(self) -> None:
        if self._waiting:
            self._database.executemany(self._insert, self._waiting)
            self._waiting.clear()


class Buckets(Generic[T]):
    """Brings together what has one key, for far less than a sort. A bucket keeps its order."""

    def __init__(self, scratch: "Scratch", name: str, type: type[T]) -> None:
        self._database, self._name = scratch.database, name
        self._database.execute(f"CREATE TABLE {name} (bucket, items)")
        self._database.execute(f"CREATE INDEX {name}_by_bucket ON {name} (bucket)")
        self._decode = msgpack.Decoder(list[type]).decode  # type: ignore[valid-type]
        # Packed at once: many small objects cost far more to pack and free once out of the cache.
        self._held: defaultdict[int, list[Raw]] = defaultdict(list)
        self._written: set[int] = set()
        self.count = self._bytes_held = 0

    def add(self, key: str, item: T) -> None:
        packed = _pack(item)
        self._held[crc32(key.encode()) % _BUCKETS].append(Raw(packed))
        self.count += 1
        self._bytes_held += len(packed)
        if self._bytes_held > _BYTES_HELD:
            chunks = ((bucket, _pack(items)) for bucket, items in self._held.items())
            self._database.executemany(f"INSERT INTO {self._name} VALUES (?, ?)", chunks)
            self._written.update(self._held)
            self._held.clear()
            self._bytes_held = 0

    @property
    def in_use(self) -> set[int]:
        return self._written | self._held.keys()

    def read(self, bucket: int) -> Iterator[T]:
        if bucket in self._written:
            select = f"SELECT items FROM {self._name} WHERE bucket = ? ORDER BY rowid"
            for (items,) in self._database.execute(select, [bucket]):
                yield from self._decode(items)
        yield from self._decode(_pack(self._held.get(bucket, ())))

    def beside(self, keys: Iterable[str]) -> Iterator[T]:
        """All that was added under these keys, among much else."""
        for bucket in {crc32(key.encode()) % _BUCKETS for key in keys}:
            yield from self.read(bucket)


class Store(MutableMapping[str, bytes]):
    def __init__(self, scratch: "Scratch", name: str) -> None:
        self._database, self._name = scratch.database, name
        self._database.execute(f"CREATE TABLE {name} (key TEXT PRIMARY KEY, value BLOB)")

    def __getitem__(self, key: str) -> bytes:
        query = f"SELECT value FROM {self._name} WHERE key = ?"
        for (value,) in self._database.execute(query, [key]):
            return bytes(value)
        raise KeyError(key)

    def __setitem__(self, key: str, value: bytes) -> None:
        self._database.execute(f"REPLACE INTO {self._name} VALUES (?, ?)", [key, value])

    def __delitem__(self, key: str) -> None:
        if not self._database.execute(f"DELETE FROM {self._name} WHERE key = ?", [key]).rowcount:
            raise KeyError(key)

    def __iter__(self) -> Iterator[str]:
        return (key for (key,) in self._database.execute(f"SELECT key FROM {self._name}"))

    def __len__(self) -> int:
        return int(self._database.execute(f"SELECT count(*) FROM {self._name}").fetchone()[0])


class Scratch:
    """Files with no name, which go when they are closed or the process dies."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        self.database = sqlite3.connect("")
        self.database.executescript("PRAGMA journal_mode = OFF; PRAGMA temp_store = FILE")

    def close(self) -> None:
        self.database.close()
        self.file.close()
