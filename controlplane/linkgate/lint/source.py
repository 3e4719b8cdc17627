"""A script's bytes as text."""

import codecs

from linkgate.errors import BadInput

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def decode(data: bytes, name: str) -> str:
    """No encoding is guessed: a wrong guess could hide a guarded table's name."""
    encoding = next((each for mark, each in _MARKS if data.startswith(mark)), "utf-8")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(
            f"{name}, line {line}: this is not {encoding.upper()} text. Save the file as UTF-8."
        ) from error
    if "\0" in text:
        raise BadInput(
            f"{name} has NUL bytes, so it is binary, or UTF-16 with no byte order mark. "
            "Save it as UTF-8 text."
        )
    # Files that were joined keep a byte order mark at the start of each part.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\ufeff", "")
