"""The pairs that a replay has read, and that no intake has reached yet."""

import marshal
from collections import deque
from collections.abc import Iterator, MutableMapping

from .pairs import Pair

_IN_A_PAGE = 2000


class Waiting:
    """A queue of pairs with their xids. All but its first and last page are kept in `store`."""

    def __init__(self, store: MutableMapping[str, bytes]) -> None:
        self._store = store
        self._first: deque[tuple[Pair, int]] = deque()
        self._last: list[tuple[Pair, int]] = []
        self._read = self._written = 0  # pages

    def add(self, pair: Pair, xid: int) -> None:
        self._last.append((pair, xid))
        if len(self._last) == _IN_A_PAGE:
            page = [(tuple(pair), xid) for pair, xid in self._last]
            self._store[f"waiting {self._written}"] = marshal.dumps(page)
            self._last, self._written = [], self._written + 1

    def take(self, last_id: int) -> Iterator[tuple[Pair, int]]:
        while (self._first or self._turn_page()) and self._first[0][0].id <= last_id:
            yield self._first.popleft()

    def _turn_page(self) -> bool:
        if self._read == self._written:
            self._first, self._last = deque(self._last), []
        else:
            page = marshal.loads(self._store.pop(f"waiting {self._read}"))
            self._first = deque([(Pair._make(pair), xid) for pair, xid in page])
            self._read += 1
        return bool(self._first)
