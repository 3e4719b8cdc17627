"""Whether a database or a log comes from a later release than this package."""

from importlib.metadata import version

from packaging.version import InvalidVersion, Version

from linkgate.errors import Refused


def this_release() -> str:
    return version("linkgate")


def is_later(release: object) -> bool:
    try:
        return isinstance(release, str) and Version(release) > Version(this_release())
    except InvalidVersion:
        return False


def too_new(mark: str) -> Refused:
    return Refused(
        f"This database was migrated by a newer or different linkgate ({mark}). "
        "Upgrade the linkgate package; nothing was changed."
    )
