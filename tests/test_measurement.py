import sys
import time
from contextlib import suppress
from unittest.mock import Mock, call

import psutil
import pytest

import accelmon
from accelmon.jobs.storage.store import Store
from tests.rigs.processes import eventually, living_under, posix_only, spawn  # noqa: F401


@pytest.mark.slow
def test_a_block_is_measured_printed_and_stored(simulate, capsys, home):
    [card] = simulate(nvidia=1).nvidia
    card.constant(50)
    with accelmon.measure("epoch") as measured:
        began = time.process_time()
        while time.process_time() < began + 0.2:
            pass
        time.sleep(1)
    result, details = measured.result, measured.result["details"]
    assert [result] == Store().results(Store().job("epoch")["id"])
    assert details["wall_s"] >= 1.2 and 0.18 <= details["cpu_s"] < 0.35  # not the measuring process's own
    assert result["telemetry"]["nvidia:0"]["energy_j"] == pytest.approx(165 * details["wall_s"], rel=0.1)
    assert "wall " in capsys.readouterr().err
    assert not living_under(home)


def test_an_exception_passes_through_and_only_cards_in_use_are_waited_for(capsys, monkeypatch):
    cuda = Mock(device_count=lambda: 2, memory_reserved=lambda index: index)
    monkeypatch.setitem(sys.modules, "torch.cuda", cuda)
    with pytest.raises(KeyError), accelmon.measure(quiet=True) as measured:
        raise KeyError("mine")
    assert (measured.result["status"], measured.result["message"]) == ("failed", "The block raised KeyError.")
    assert cuda.synchronize.call_args_list == [call(1)]
    assert capsys.readouterr().err == ""


@posix_only
def test_a_script_that_is_killed_in_the_block_still_gets_its_result(spawn, home):  # noqa: F811
    script = "import accelmon, os\nwith accelmon.measure(): os.kill(os.getpid(), 9)"
    assert spawn(sys.executable, "-c", script).wait() == -9
    eventually(lambda: not living_under(home))
    assert Store().results()[0]["message"] == "The process ended inside the block."


def test_losing_the_measuring_process_is_only_a_warning(home):
    with pytest.warns(RuntimeWarning, match="not measured"), accelmon.measure() as measured:
        for process in living_under(home):
            with suppress(psutil.NoSuchProcess):  # on Windows, a launcher takes its Python with it
                process.kill()
    assert measured.result is None
