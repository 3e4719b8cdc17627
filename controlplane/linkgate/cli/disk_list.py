"""A list in a temporary file, so that a command's memory does not grow with its work."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

import click

T = TypeVar("T")


class DiskList(Generic[T]):
    """Fill it, and then read it, one reader at a time. It lasts as long as the command."""

    def __init__(self, items: Iterable[T] = ()) -> None:
        self._file = click.get_current_context().with_resource(tempfile.TemporaryFile())  # noqa: SIM115
        self._length = 0
        self.extend(items)

    def append(self, item: T) -> None:
        self._file.write(pickle.dumps(item))
        self._length += 1

    def extend(self, items: Iterable[T]) -> None:
        for item in items:
            self.append(item)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[T]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._length))
