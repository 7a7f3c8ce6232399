"""Finds the JSON and XML documents in a stream that may hold many, with warnings between them."""

import json
import plistlib
import re
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any
from xml.etree import ElementTree

from accelmon.telemetry.formats.lines import Lines
from accelmon.telemetry.formats.stamps import stamp_in
from accelmon.telemetry.formats.values import CutShort, FormatError

MAX_DOCUMENT = 8 * 2**20
MAX_DEPTH = 200

JSON_START = re.compile(r'\{\s?"|\{$')
_JSON_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*(?:"|\\?$)')
_JSON_BRACKET = re.compile(r"[][{}]")
_XML_TAG = re.compile(r"<(/?)\w[^<>]*>")
# nvidia-smi writes the names of processes as they are.
_XML_UNESCAPED = re.compile(r"&(?!(?:amp|lt|gt|quot|apos|#\d+|#x[\da-fA-F]+);)")
_XML_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_DECODER = json.JSONDecoder(strict=False)


def _depth_after(steps: Iterable[int], depth: int, lines: Lines) -> int:
    for reached in accumulate(steps, initial=depth):
        if reached > MAX_DEPTH:
            raise FormatError(f"line {lines.number} is nested deeper than the limit of {MAX_DEPTH}.")
    return reached


def json_depth(text: str, depth: int, lines: Lines) -> int:
    brackets = _JSON_BRACKET.findall(_JSON_STRING.sub("", text))
    return _depth_after((1 if bracket in "[{" else -1 for bracket in brackets), depth, lines)


class _Pending:
    """The lines of a document that has not ended yet."""

    def __init__(self, lines: Lines) -> None:
        self._lines, self._first, self._size = lines, lines.number, 0
        self.parts: list[str] = []
        lines.in_document = True

    def add(self, part: str) -> None:
        self._size += len(part) + 1
        if self._size > MAX_DOCUMENT:
            raise FormatError(
                f"the document at line {self._first} is over the limit of {MAX_DOCUMENT:,} characters."
            )
        self.parts.append(part)

    def cut_short(self) -> CutShort:
        return CutShort("it ends in the middle of a reading.")


def _json_text(first: str, start: int, lines: Lines) -> str | None:
    """Gathers an object that spans lines. None if another one starts before it ends."""
    pending = _Pending(lines)
    pending.add(first[start:])
    depth = json_depth(first[start:], 0, lines)
    while depth > 0:
        line = next(lines, None)
        if line is None:
            raise pending.cut_short()
        if line[: start + 8] == first[: start + 8]:
            lines.put_back(line)
            return None
        pending.add(line)
        depth = json_depth(line, depth, lines)
    return "\n".join(pending.parts)


def _decode(text: str, start: int) -> tuple[dict[str, Any], int] | None:
    try:
        return _DECODER.raw_decode(text, start)
    except ValueError:
        return None


def json_objects(lines: Lines) -> Iterator[dict[str, Any]]:
    """The outermost objects. An array of them is taken one at a time, so it may be any length."""
    depth = 0  # of arrays that hold nothing yet
    for line in lines:
        depth = 0 if line.strip("[] ") else json_depth(line, depth, lines)
        if line.count("{") + line.count("[") > MAX_DEPTH:
            json_depth(line, 0, lines)
        position = 0
        while start := JSON_START.search(line, position):
            if stamp := stamp_in(line[position : start.start()]):
                lines.set_time(stamp)
            found = _decode(line, start.start())
            if not found and (whole := _json_text(line, start.start(), lines)):
                line, found = whole, _decode(whole, 0)
            lines.in_document = False
            if not found:
                lines.note("log-damaged", f"The JSON up to line {lines.number} is damaged, and is left out.")
                break
            record, position = found
            yield record


def refuse_entities(line: str, lines: Lines) -> None:
    if "<!ENTITY" in line:
        raise FormatError(f"line {lines.number} defines an XML entity. No tool writes one, so none is read.")


def _xml_parts(lines: Lines, closing: str) -> Iterator[str]:
    """The lines, cut again after each closing tag."""
    for line in lines:
        refuse_entities(line, lines)
        *ended, rest = line.split(closing)
        yield from (part + closing for part in ended)
        yield rest


def _xml_texts(lines: Lines, root: str) -> Iterator[str]:
    """From each `<root` to its end. The prolog is left behind, so the parser never sees a DTD."""
    pending, depth, closing = None, 0, f"</{root}>"
    for part in _xml_parts(lines, closing):
        if (start := part.find(f"<{root}")) >= 0:
            if pending:
                lines.skip("starts a reading before the last one has ended")
            pending, depth, part = _Pending(lines), 0, part[start:]
        if pending:
            pending.add(part)
            tags = _XML_TAG.finditer(part)
            depth = _depth_after((-1 if tag[1] else tag[0][-2] != "/" for tag in tags), depth, lines)
            if part.endswith(closing):
                lines.in_document = False
                yield _XML_UNESCAPED.sub("&amp;", _XML_FORBIDDEN.sub("?", "\n".join(pending.parts)))
                pending = None
    if pending:
        raise pending.cut_short()


def xml_documents(lines: Lines, root: str) -> Iterator[ElementTree.Element]:
    for text in _xml_texts(lines, root):
        try:
            yield ElementTree.fromstring(text)
        except ElementTree.ParseError:
            lines.skip("ends a document that is not valid XML")


def plists(lines: Lines) -> Iterator[Any]:
    for text in _xml_texts(lines, "plist"):
        try:
            document = plistlib.loads(text.encode(), fmt=plistlib.FMT_XML)
        except Exception:  # plistlib meets a damaged list with half a dozen kinds of error
            lines.skip("ends a property list that is damaged")
        else:
            yield document


def member(document: object, *path: str) -> Any:
    """`document[a][b]`, or None where the document has another shape."""
    for key in path:
        document = document.get(key) if isinstance(document, dict) else None
    return document
