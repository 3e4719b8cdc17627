"""HTML in which everything is escaped unless one of these functions made it."""

import html
from base64 import b64encode
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from importlib.resources import files

_LONGEST_TEXT = 1000
_NOTHING_FROM_OUTSIDE = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class Html(str):
    pass


def text(value: object) -> Html:
    if isinstance(value, Html):
        return value
    if isinstance(value, datetime):
        value = f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
    elif type(value) is int:
        value = f"{value:,}"
    words = str(value)
    if len(words) > _LONGEST_TEXT:
        words = words[:_LONGEST_TEXT] + "..."
    # Spelled out, a control character cannot hide or reverse the text around it.
    return Html(html.escape("".join(c if c.isprintable() else ascii(c)[1:-1] for c in words)))


def tag(name: str, *children: object, css: str = "") -> Html:
    style = f' class="{css}"' if css else ""
    return Html(f"<{name}{style}>{''.join(map(text, children))}</{name}>")


def picture(svg: bytes, description: str) -> Html:
    source = f"data:image/svg+xml;base64,{b64encode(svg).decode()}"
    return Html(f'<img alt="{text(description)}" src="{source}">')


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Html:
    """Columns of integers are set to the right."""
    body = list(rows)
    styles = ["number" * (type(cell) is int) for cell in body[0]]

    def line(name: str, cells: Sequence[object]) -> Html:
        return tag("tr", *(tag(name, c, css=s) for c, s in zip(cells, styles, strict=True)))

    return tag("table", line("th", headers), *(line("td", row) for row in body))


def document(title: str, *sections: Html) -> str:
    style = files(__package__).joinpath("style.css").read_text("utf-8")
    return "\n".join(
        [
            '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{_NOTHING_FROM_OUTSIDE}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            tag("title", title),
            f"<style>\n{style}</style>\n</head>\n<body>",
            *sections,
            "</body>\n</html>\n",
        ]
    )
