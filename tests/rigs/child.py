"""Runs tests' code in another Python, which sees cards that pytest's own must not, and imports torch once."""

import inspect
import os
import pickle
import subprocess
import sys
import traceback
from functools import wraps
from importlib import import_module
from pathlib import Path

import pytest

_ROOT = Path(__file__).resolve().parents[2]


class Child:
    def __init__(self, environment):
        self.process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            cwd=_ROOT,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def call(self, function, /, *arguments, **options):
        """Calls a module's function there. If it fails or skips, so does the test."""
        # pytest's own name for the module may not be one that can be imported.
        module = ".".join(Path(inspect.getfile(function)).resolve().relative_to(_ROOT).with_suffix("").parts)
        try:
            pickle.dump((module, function.__name__, arguments, options), self.process.stdin)
            self.process.stdin.flush()
            how, value = pickle.load(self.process.stdout)
        except (EOFError, BrokenPipeError):
            how, value = "failed", f"The child ended with status {self.process.wait()}."
        except BaseException:  # a timeout: its late answer must not be taken for the next test's
            self.process.kill()
            raise
        if how == "skipped":
            pytest.skip(value)
        if how == "failed":
            pytest.fail(value, pytrace=False)
        return value


def in_child(test):
    """Runs the test in the fixture `child`. Its own fixtures and parameters are pickled."""

    @wraps(test)
    def run(child, **given):
        child.call(test, **given)

    own = inspect.signature(test).parameters.values()
    run.__signature__ = inspect.Signature(
        [inspect.signature(run, follow_wrapped=False).parameters["child"], *own]
    )
    return run


def _answer(module, name, arguments, options):
    try:
        return "returned", inspect.unwrap(getattr(import_module(module), name))(*arguments, **options)
    except pytest.skip.Exception as skip:
        return "skipped", skip.msg
    except (Exception, pytest.fail.Exception):
        return "failed", traceback.format_exc()


def main():
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a test prints must not get among the answers
    while sys.stdin.buffer.peek(1):
        pickle.dump(_answer(*pickle.load(sys.stdin.buffer)), answers)
        answers.flush()


if __name__ == "__main__":
    main()
