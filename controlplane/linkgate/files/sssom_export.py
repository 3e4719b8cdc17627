"""Published links as an SSSOM mapping set."""

import re
import tempfile
import uuid
from collections.abc import Iterable, Mapping
from typing import IO, NamedTuple
from urllib.parse import quote

from linkgate.errors import BadInput
from linkgate.files.sssom import BUILT_IN_PREFIXES, FLAGGED, STORED_IDS

UNSPECIFIED_LICENSE = "https://w3id.org/sssom/license/unspecified"

_HEADER = "subject_id\tpredicate_id\tobject_id\tmapping_justification\tconfidence\tcomment"
_PREFIX = re.compile(r"[A-Za-z_][\w.-]*", re.ASCII)
_NOT_IN_A_CURIE = re.compile(r'[\s\x00-\x1f\x7f-\x9f\ufeff"<>\\^`{|}\[\]]')
_IRI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:\S+")


class PublishedLink(NamedTuple):
    """A row of a table's published view whose key has two columns."""

    subject_id: object
    object_id: object
    confidence_score: int
    confidence_tier: str
    requires_review: bool = False


class _Curies:
    def __init__(self, curie_map: Mapping[str, str], ascii_only: bool) -> None:
        self._ascii_only = ascii_only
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
        if self._ascii_only or _NOT_IN_A_CURIE.search(local):
            local = quote(local, safe="/:#%@!$&'()*+,;=?")
        return f"{prefix}:{local}"

    def _split_iri(self, text: str) -> tuple[str, str] | None:
        for prefix, iri in self._longest_first:
            if text.startswith(iri):
                return prefix, text[len(iri) :]
        return None


def write_sssom(
    links: Iterable[tuple[object, object, int | None, str, bool]],
    out: IO[str],
    curie_map: Mapping[str, str],
    *,
    subject_prefix: str | None = None,
    object_prefix: str | None = None,
    mapping_set_id: str | None = None,
    license: str = UNSPECIFIED_LICENSE,
    ascii_only: bool = False,
    justification: str = "semapv:UnspecifiedMatching",
) -> int:
    """Write each link as a `skos:exactMatch`, and return how many there were.

    A link is a PublishedLink or a tuple like one. An id is a CURIE or an IRI that `curie_map`
    (prefix -> IRI) covers, or else a bare id to put after `subject_prefix` or `object_prefix`.
    Any other raises BadInput with nothing written. An id is percent-encoded only if no IRI could
    hold it, or with `ascii_only`. One that its CURIE does not spell is also kept under `other`.
    """
    import yaml

    curies = _Curies(curie_map, ascii_only)
    metadata = {
        "mapping_set_id": mapping_set_id or f"https://w3id.org/sssom/mappings/{uuid.uuid4()}",
        "license": license,
    }
    for name, value in metadata.items():
        if not _IRI.fullmatch(value):
            raise BadInput(f"SSSOM's {name} must be an IRI, which {value!r} is not.")
    count, any_respelled = 0, False
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as body:
        for subject, object_, score, tier, requires_review in links:
            ids = str(subject), str(object_)
            ends = curies.of(subject, subject_prefix), curies.of(object_, object_prefix)
            respelled = [
                f"{slot}={quote(stored, safe=':/')}"
                for slot, stored, curie in zip(STORED_IDS, ids, ends, strict=True)
                if stored != curie
            ]
            any_respelled |= bool(respelled)
            cells = (
                ends[0],
                "skos:exactMatch",
                ends[1],
                justification,
                "" if score is None else f"{score / 100:.2f}",
                tier + FLAGGED if requires_review else tier,
                "|".join(respelled),
            )
            body.write("\t".join(cells) + "\n")
            count += 1
        header = yaml.safe_dump({"curie_map": curies.map, **metadata, "mapping_tool": "linkgate"})
        out.writelines(f"#{line}\n" for line in header.splitlines())
        out.write(_HEADER + "\tother" * any_respelled + "\n")
        body.seek(0)
        out.writelines(body if any_respelled else (line[:-2] + "\n" for line in body))
    return count
