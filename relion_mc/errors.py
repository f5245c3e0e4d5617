"""The errors that reach users as one clear message. Any other exception is a bug."""

from collections.abc import Iterable, Mapping


class RelionMcError(Exception):
    """A fault whose message says what went wrong, and where."""


class InputError(RelionMcError, ValueError):
    """A bad file or setting. The message names it, what was expected and what was found."""


class SettingError(InputError):
    """A bad value of one setting, under its Python name. The command line renames it to its flag."""

    def __init__(self, setting: str, expected: str, found: object) -> None:
        super().__init__(setting, expected, found)
        self.setting, self.expected, self.found = setting, expected, found

    def __str__(self) -> str:
        return f"{self.setting}: expected {self.expected}, found {self.found}"

    def renamed(self, names: Mapping[str, str]) -> "SettingError":
        return SettingError(names.get(self.setting, self.setting), self.expected, self.found)


class DeviceError(RelionMcError):
    """The device is missing, unusable or too small. The message says how to mend it."""


def require(checks: Iterable[tuple[object, str, str, object]]) -> None:
    """Raise InputError for the first (holds, name, expected, found) that does not hold."""
    for holds, name, expected, found in checks:
        if not holds:
            raise InputError(f"{name}: expected {expected}, found {found}")
