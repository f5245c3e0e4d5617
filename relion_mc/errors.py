"""The errors that reach users as one clear message. Any other exception is a bug."""

from collections.abc import Iterable


class RelionMcError(Exception):
    """A fault whose message says what went wrong, and where."""


class InputError(RelionMcError, ValueError):
    """A bad file or setting. The message names it, what was expected and what was found."""


class DeviceError(RelionMcError):
    """The device is missing, unusable or too small. The message says how to mend it."""


def require(checks: Iterable[tuple[object, str, str, object]]) -> None:
    """Raise InputError for the first (holds, name, expected, found) that does not hold."""
    for holds, name, expected, found in checks:
        if not holds:
            raise InputError(f"{name}: expected {expected}, found {found}")
