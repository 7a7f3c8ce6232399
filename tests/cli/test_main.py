"""An option before the command means what it means after it, or is refused."""

import click
import pytest

from accelmon.cli.main import COMMANDS, cli
from accelmon.common.errors import UsageError

OPTIONS = [["--interval", "2"], ["--theme", "light"], ["--ascii"], ["--python", "X"], ["--host", "gpu1"]]
OPTIONS += [["--monitor"]]
ARGUMENTS = {"run": ["matmul"], "replay": ["log"]}


def test_every_option_is_tried_here():
    assert {option[0] for option in OPTIONS} == {option.opts[0] for option in cli.params} - {"--version"}


@pytest.mark.parametrize("name", COMMANDS)
def test_it_applies_or_is_refused(name, monkeypatch):
    command, calls = cli.get_command(click.Context(cli), name), []
    monkeypatch.setattr(command, "callback", lambda **asked: calls.append(asked))
    words = [name, *ARGUMENTS.get(name, [])]
    for option in OPTIONS:
        if any(option[0] in parameter.opts for parameter in command.params):
            cli([*option, *words], standalone_mode=False)
            cli([*words, *option], standalone_mode=False)
            assert calls.pop() == calls.pop()
        else:
            with pytest.raises(UsageError, match=f"`accelmon {name}` does not take {option[0]}"):
                cli([*option, *words], standalone_mode=False)
            assert not calls


def test_a_job_for_another_host_does_not_run_here(accelmon, home):
    assert "does not take --host" in accelmon("--host", "gpu1", "run", "matmul", status=2).stderr
    assert not home.exists()


def test_the_interpreter_before_the_command_is_the_one_used(accelmon):
    assert "no Python at 'nowhere'" in accelmon("--python", "nowhere", "run", "matmul", status=2).stderr
