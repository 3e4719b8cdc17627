"""What a user can say about a file that its content does not."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo

from linkgate.errors import BadInput
from linkgate.files.text import KEEP_BAD

DateOrder = Literal["dmy", "mdy", "ymd"]


@dataclass(frozen=True)
class ReadOptions:
    column_map: Mapping[str, str] = field(default_factory=dict)
    """Field -> the file's column that holds it."""
    matcher: str | None = None
    """Replaces the matcher of every row."""
    defaults: Mapping[str, str] = field(default_factory=dict)
    """Field -> the value for rows that have none."""
    signals: Sequence[str] = ()
    """Columns of weights, each of which becomes one signal of the evidence."""
    derive_tier: bool = False
    """Give a row with no tier the tier of its score."""
    score_scale: Literal[1, 100] | None = None
    date_order: DateOrder | None = None
    timezone: str | None = None
    """The IANA zone of times that name none. Default: UTC."""
    encoding: str | None = None
    sheet: str | None = None

    def zone(self) -> tzinfo:
        if self.timezone is None or self.timezone.upper() == "UTC":
            return UTC
        try:
            return ZoneInfo(self.timezone)
        except (KeyError, ValueError, OSError):
            raise BadInput(
                f"Unknown time zone {self.timezone!r}. Give --timezone a name like Europe/Paris."
            ) from None

    def __post_init__(self) -> None:
        self.zone()
        try:
            io.TextIOWrapper(io.BytesIO(b"\xff\xfe\0\0"), self.encoding or "utf-8", KEEP_BAD).read()
        except (LookupError, UnicodeError):  # some codecs, such as idna, are not for files
            raise BadInput(
                f"Unknown encoding {self.encoding!r}. Give --encoding a name like utf-8 or cp1250."
            ) from None
