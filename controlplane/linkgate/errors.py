"""Failures that a user can act on. Each kind has its own exit code."""


class LinkgateError(Exception):
    """The message names the cause and the next step."""

    exit_code = 1


class Refused(LinkgateError):
    """A finding: drift, a failed verification or a refused change."""

    exit_code = 1


class BadInput(LinkgateError):
    """A file, an option or a value that cannot be used as given."""

    exit_code = 2


class NoDatabase(LinkgateError):
    """No connection, no PL/Python, no linkgate schema or no rights to use it."""

    exit_code = 3
