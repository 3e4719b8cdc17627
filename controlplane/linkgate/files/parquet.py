"""Parquet, a small batch at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from linkgate.errors import BadInput
from linkgate.files.rows import Record
from linkgate.files.source import missing_extra


def _without_nulls(value: Any) -> Any:
    """A struct has every member in every row, and null stands for one that was left out."""
    if isinstance(value, dict):
        return {k: _without_nulls(v) for k, v in value.items() if v is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _python_value(scalar: Any) -> Any:
    try:
        return scalar.as_py()
    except (ValueError, OverflowError):
        # A year past 9999, or broken text. No field takes a lone surrogate, so only its row fails.
        return f"unreadable {scalar.type} \udcff"


def _values(column: Any) -> list[Any]:
    import pyarrow as pa

    kind = column.type
    if pa.types.is_float32(kind):
        # Widened directly, a 32-bit 0.29 is 0.28999999 and would round down to 28.
        column = column.cast(pa.string()).cast(pa.float64())
    elif pa.types.is_timestamp(kind):
        column = column.cast(pa.timestamp("us", kind.tz), safe=False)
    try:
        values: list[Any] = column.to_pylist()
    except (ValueError, OverflowError):
        values = [_python_value(scalar) for scalar in column]
    if pa.types.is_nested(kind):
        return [_without_nulls(value) for value in values]
    if pa.types.is_floating(kind):
        return [None if value != value else value for value in values]  # pandas' blank is NaN
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
        return [None if v is None else v.decode(errors="surrogateescape") for v in values]
    return values


class Parquet:
    def __init__(self, data: IO[bytes], name: str) -> None:
        try:
            import pyarrow.parquet as pq
        except ImportError:
            raise missing_extra(name, "a Parquet file", "parquet") from None
        self._name = name
        with self._reading():
            # Buffered and not prefetched, so that a large row group is never held whole.
            self._file = pq.ParquetFile(data, buffer_size=2**16, pre_buffer=False)
            self.columns: list[str] = self._file.schema_arrow.names

    @contextmanager
    def _reading(self) -> Iterator[None]:
        import pyarrow as pa

        try:
            yield
        except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
            raise BadInput(
                f"{self._name} is not a readable Parquet file ({error}). Write or copy it again."
            ) from None

    def records(self) -> Iterator[Record]:
        number = 0
        with self._reading():
            for batch in self._file.iter_batches(batch_size=2048, use_threads=False):
                for row in zip(*map(_values, batch.columns), strict=True):
                    number += 1
                    yield number, dict(zip(self.columns, row, strict=True))
