"""The Jinja environment of every HTML page. Users' text is escaped and made visible."""

from base64 import b64encode
from datetime import UTC, datetime

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

_LONGEST_TEXT = 1000


def _for_reading(value: object) -> str:
    """What `{{ value }}` prints. `{{ value | string }}` leaves a number's digits ungrouped."""
    if isinstance(value, Markup):
        return value
    if isinstance(value, datetime):
        return f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
    words = f"{value:,}" if type(value) is int else str(value)
    if len(words) > _LONGEST_TEXT:
        words = words[:_LONGEST_TEXT] + "..."
    # Spelled out, a control character cannot hide or reverse the text around it.
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in words)


def _svg_url(svg: bytes) -> Markup:
    return Markup(f"data:image/svg+xml;base64,{b64encode(svg).decode()}")


environment = Environment(
    loader=PackageLoader(__name__),
    autoescape=True,
    finalize=_for_reading,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
environment.filters["svg_url"] = _svg_url


def render(template: str, **values: object) -> Markup:
    return Markup(environment.get_template(template).render(values))
