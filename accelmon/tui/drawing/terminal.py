"""What Textual's driver leaves undone: plain ASCII, keys in bursts, and a link that stalls or goes away."""

import codecs
import io
import locale
import os
import select
import sys
import threading
import time
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress

from rich.cells import cell_len
from textual._xterm_parser import XTermParser
from textual.events import Key

from accelmon.reports.blocks import ASCII
from accelmon.tui.drawing.widths import steady

if sys.platform == "win32":
    from textual.drivers.windows_driver import WindowsDriver as SystemDriver
else:
    from textual.drivers.linux_driver import LinuxDriver as SystemDriver

_LOOKALIKES = {  # besides those of printed tables
    "+": "╭╮╰╯┌┐└┘├┤",
    "-": "─–—▔",
    "|": "│▊▋▌▍▎▏",
    "=": "━▄▅",
    "#": "▇▆▉",
    "_": "▁",
    ":": "░",
    ";": "▒",
    ".": "▂▃┄",
    ">": "▸╸›▶",
    "<": "←‹",
    "^": "↑▲",
    "v": "↓▼▾",
    "*": "●◆",
    "o": "○",
    "~": "…",
}


class _Ascii(dict[int, str]):
    def __missing__(self, code: int) -> str:
        """An accent is dropped, and anything else keeps its width."""
        base = unicodedata.normalize("NFD", chr(code))[0]
        return base if base.isascii() else "?" * cell_len(chr(code))


_ASCII = _Ascii({ord(char): plain for plain, chars in _LOOKALIKES.items() for char in chars})
_ASCII.update(ASCII | {code: chr(code) for code in range(128)})


class KeyParser(XTermParser):
    """Esc and the key after it, in one write, are two keys. Textual would make one of them, with Alt."""

    def _sequence_to_key_events(self, sequence: str, alt: bool = False) -> Iterable[Key]:
        # These begin longer sequences, move by words in a field, and are the Linux console's shift+tab.
        joined = "[Obf\x7f" + "\t" * (os.environ.get("TERM") == "linux")
        if len(sequence) == 2 and sequence[0] == "\x1b" and sequence[1] not in joined:
            yield Key("escape", "\x1b")
            sequence = sequence[1]
        yield from super()._sequence_to_key_events(sequence, alt)


class Driver(SystemDriver):
    _suspended = False

    def write(self, data: str) -> None:
        super().write(steady(data))

    def suspend_application_mode(self) -> None:
        self._suspended = True
        super().suspend_application_mode()

    def resume_application_mode(self) -> None:
        """After a bare SIGSTOP, starting again would take our own terminal modes for the ones to restore."""
        if self._suspended:
            super().resume_application_mode()
            self._suspended = False

    if sys.platform != "win32":

        def run_input_thread(self) -> None:
            """A byte that is not UTF-8, as from a Latin-1 terminal, is dropped, and those round it kept."""
            parser, decode = KeyParser(), codecs.getincrementaldecoder("utf-8")("ignore").decode
            typed_at = 0.0
            try:
                while not self.exit_event.is_set():
                    # A lone Esc is known by the silence after it. With nothing typed, waking is a waste.
                    text, wait_s = "", 0.1 if time.monotonic() - typed_at < 2 else 0.5
                    with suppress(OSError):  # the terminal has gone, which `on_hangup` sees to
                        if select.select([self.fileno], [], [], wait_s)[0]:
                            text, typed_at = decode(os.read(self.fileno, 4096)), time.monotonic()
                    for event in parser.feed(text) if text else parser.tick():
                        self.process_message(event)
            except Exception as error:
                self._app.call_later(self._app._handle_exception, error)


class AsciiDriver(Driver):
    def write(self, data: str) -> None:
        super().write(steady(data).translate(_ASCII))


def locale_is_utf8() -> bool:
    if sys.platform == "win32":
        return True  # the console takes Unicode whatever its code page
    # Python turns the C locale into C.UTF-8 by itself; the terminal was promised no such thing.
    if sys.flags.utf8_mode and "PYTHONUTF8" not in os.environ:
        asked = os.environ.get("LC_ALL") or os.environ.get("LC_CTYPE", "").removesuffix("C.UTF-8")
        asked = asked or os.environ.get("LANG", "")
        return "utf" in asked.lower()
    return codecs.lookup(locale.getpreferredencoding(False)).name == "utf-8"


def is_stalled() -> bool:
    """The terminal has not yet taken what it was sent."""
    if sys.platform == "win32":
        return False
    return not select.select([], [2], [], 0)[1]


def on_hangup(end: Callable[[], object]) -> None:
    """Calls `end` when the terminal closes, and exits even if that hangs. Textual would spin for ever."""
    if sys.platform != "win32":  # closing a console there ends its processes

        def wait() -> None:
            poller = select.poll()
            poller.register(0, select.POLLHUP)
            if poller.poll()[0][1] & select.POLLNVAL:  # macOS cannot poll a terminal
                while os.isatty(0):
                    threading.Event().wait(0.5)
            threading.Timer(1.5, os._exit, [129]).start()
            end()

        threading.Thread(target=wait, name="hangup", daemon=True).start()


def buffer_output() -> None:
    """Under PYTHONUNBUFFERED, the rest of a write that a signal cuts short would be dropped."""
    if sys.platform != "win32" and isinstance(getattr(sys.stderr, "buffer", None), io.RawIOBase):
        buffered = io.BufferedWriter(io.FileIO(sys.stderr.fileno(), "w", closefd=False))
        text = io.TextIOWrapper(buffered, sys.stderr.encoding, "replace", line_buffering=True)
        for name in ("stderr", "__stderr__"):  # Textual draws on the second
            setattr(sys, name, text)
