"""Published links as an SSSOM mapping set."""

import re
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Mapping
from typing import IO, NamedTuple
from urllib.parse import quote

from linkgate.errors import BadInput
from linkgate.files.sssom import BUILT_IN_PREFIXES

UNSPECIFIED_LICENSE = "https://w3id.org/sssom/license/unspecified"

_HEADER = "subject_id\tpredicate_id\tobject_id\tmapping_justification\tconfidence\tcomment\n"
_PREFIX = re.compile(r"[A-Za-z_][\w.-]*", re.ASCII)
_IRI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:\S+")


class PublishedLink(NamedTuple):
    """A row of a table's published view whose key has two columns."""

    subject_id: object
    object_id: object
    confidence_score: int
    confidence_tier: str
    requires_review: bool = False


class _Curies:
    def __init__(self, curie_map: Mapping[str, str]) -> None:
        for prefix, iri in curie_map.items():
            if not (_PREFIX.fullmatch(prefix) and _IRI.fullmatch(iri)):
                raise BadInput(
                    f"{prefix}={iri} is not a prefix and its IRI, "
                    "like shop=https://example.org/shop/."
                )
            if BUILT_IN_PREFIXES.get(prefix, iri) != iri:
                raise BadInput(f"SSSOM reserves the prefix {prefix!r}. Choose another.")
        self.map = BUILT_IN_PREFIXES | dict(curie_map)
        if len(set(self.map.values())) < len(self.map):
            raise BadInput("Two prefixes have the same IRI. Give each its own.")
        self._longest_first = sorted(self.map.items(), key=lambda each: -len(each[1]))

    def of(self, identifier: object, default_prefix: str | None) -> str:
        text = str(identifier)
        prefix, _, local = text.partition(":")
        if prefix not in self.map or not local:
            prefix, local = self._split_iri(text) or (default_prefix or "", text)
        if prefix not in self.map or not local:
            raise BadInput(
                f"The id {text[:80]!r} has no prefix that the CURIE map knows. Add its prefix and "
                "IRI to the map, and name a prefix for the subjects or objects if they have none."
            )
        return f"{prefix}:{quote(local, safe='/:#%@!$&()*+,;=?')}"

    def _split_iri(self, text: str) -> tuple[str, str] | None:
        for prefix, iri in self._longest_first:
            if text.startswith(iri):
                return prefix, text[len(iri) :]
        return None


def write_sssom(
    links: Iterable[tuple[object, object, int, str, bool]],
    out: IO[str],
    curie_map: Mapping[str, str],
    *,
    subject_prefix: str | None = None,
    object_prefix: str | None = None,
    mapping_set_id: str | None = None,
    license: str = UNSPECIFIED_LICENSE,
) -> int:
    """Write each link as a `skos:exactMatch`, and return how many there were.

    A link is a PublishedLink or a tuple like one. An id is a CURIE or an IRI that `curie_map`
    (prefix -> IRI) covers, or else a bare id to put after `subject_prefix` or `object_prefix`.
    Any other raises BadInput with nothing written. Characters that no IRI has are percent-encoded.
    """
    import yaml

    curies = _Curies(curie_map)
    metadata = {
        "mapping_set_id": mapping_set_id or f"https://w3id.org/sssom/mappings/{uuid.uuid4()}",
        "license": license,
    }
    for name, value in metadata.items():
        if not _IRI.fullmatch(value):
            raise BadInput(f"SSSOM's {name} must be an IRI, which {value!r} is not.")
    count = 0
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as body:
        for subject, object_, score, tier, requires_review in links:
            cells = (
                curies.of(subject, subject_prefix),
                "skos:exactMatch",
                curies.of(object_, object_prefix),
                "semapv:UnspecifiedMatching",
                f"{score / 100:.2f}",
                f"{tier}, requires review" if requires_review else tier,
            )
            body.write("\t".join(cells) + "\n")
            count += 1
        header = yaml.safe_dump({"curie_map": curies.map, **metadata, "mapping_tool": "linkgate"})
        out.writelines(f"#{line}\n" for line in header.splitlines())
        out.write(_HEADER)
        body.seek(0)
        shutil.copyfileobj(body, out)
    return count
