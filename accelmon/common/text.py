"""Outside text, made safe to show."""

import re

# Controls, line separators, direction overrides, and the lone surrogates that undecodable bytes become.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """One line that cannot steer a terminal: white space becomes a space, any other control a `?`."""
    return _UNPRINTABLE.sub(lambda found: " " if found[0] in "\t\r\n" else "?", text)


def printable_lines(text: str) -> str:
    return "\n".join(printable(line) for line in text.splitlines())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
