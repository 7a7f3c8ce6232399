"""Errors meant for the user. Each message names the cause and the remedy."""

from collections.abc import Iterable


class AccelmonError(Exception):
    exit_status = 1


class UsageError(AccelmonError):
    exit_status = 2


def shortened(given: str) -> str:
    """What the user gave, cut to fit in a message."""
    return given if len(given) <= 100 else f"{given[:100]}..."


def unknown(what: str, given: str, choices: Iterable[str]) -> UsageError:
    """The error for a name that is not among `choices`, with the nearest one suggested."""
    from difflib import get_close_matches  # every process loads this file

    names, given = list(choices), shortened(given)
    nearest = get_close_matches(given, names, n=1)
    guess = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return UsageError(f"Unknown {what} {given!r}.{guess} Choose from: {', '.join(names) or 'none'}.")
