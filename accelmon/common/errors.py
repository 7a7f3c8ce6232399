"""Errors meant for the user. Each message names the cause and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class AccelmonError(Exception):
    exit_status = 1


class UsageError(AccelmonError):
    exit_status = 2


def unknown(what: str, given: str, choices: Iterable[str]) -> UsageError:
    """The error for a name that is not among `choices`, with the nearest one suggested."""
    names = list(choices)
    nearest = get_close_matches(given, names, n=1)
    guess = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return UsageError(f"Unknown {what} {given!r}.{guess} Choose from: {', '.join(names) or 'none'}.")
