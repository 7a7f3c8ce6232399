"""GPM and PCIe traffic. At a load of 50 the rig's link carries 1 GB/s in and a quarter of that out."""

import json
import subprocess
import sys
import time
from itertools import islice

import pytest

from accelmon.telemetry.sampler import Sampler, read_once
from tests.rigs.nvml import IN_USE, NO_SUCH_FUNCTION, UNKNOWN_ERROR
from tests.rigs.watching import codes, samples_until, statuses, until

pytestmark = pytest.mark.usefixtures("tools")

ON_HOPPER = [45, 30, 20]
WITHOUT_GPM = [None, None, 25]
TRAFFIC = pytest.approx([1e9, 0.25e9], rel=0.1)


def shares(row):
    return [row[f"{part}_activity_percent"] for part in ("sm", "tensor", "memory")]


def traffic(row):
    return [row["pcie_received_bytes_per_s"], row["pcie_sent_bytes_per_s"]]


def first(sample):
    return sample["devices"][0]


@pytest.fixture
def machine(simulate):
    def build(count=1):
        made = simulate(nvidia=count)
        for card in made.nvidia:
            card.constant(50)
        return made

    return build


def test_a_snapshot_of_a_hopper_card_has_every_figure_from_gpm(machine):
    [card] = machine().nvidia
    card.hopper()
    row = first(read_once())
    assert (shares(row), traffic(row)) == (ON_HOPPER, [1_000_400_000, 250_400_000])
    assert card.asked("byte_counters") == card.asked("throughput") == 0


@pytest.mark.slow
def test_what_gpm_cannot_say_is_null_or_comes_from_the_next_source(machine):
    no_tensor, no_link, old_driver, unsure, garbled = cards = machine(5).nvidia
    for card in cards:
        card.hopper()
    no_tensor.refuse("gpm_tensor")
    no_link.refuse("gpm_pcie")
    old_driver.refuse("gpm_support", error=NO_SUCH_FUNCTION)
    unsure.refuse("gpm_support", error=UNKNOWN_ERROR)
    garbled.set(fault="sentinels")
    with Sampler(0.1, complete=True) as stream:
        rows = until(stream, lambda s: all(traffic(row) == TRAFFIC for row in s["devices"][:4]))["devices"]
    assert list(map(shares, rows)) == [[45, None, 20], ON_HOPPER, WITHOUT_GPM, ON_HOPPER, [None] * 3]
    assert traffic(rows[4]) == [None, None] and rows[4]["activity_lag_s"] is None


@pytest.mark.slow
def test_an_nvidia_ml_py_without_gpm_or_its_private_function_still_gives_traffic(machine):
    machine().nvidia[0].hopper()
    script = """if True:
        import json, time, types, pynvml
        from accelmon.telemetry.sources import nvml, nvml_gauges, nvml_gpm
        old = {key: it for key, it in vars(pynvml).items() if key[0] != "_" and "gpm" not in key.lower()}
        nvml_gauges.pynvml = nvml_gpm.pynvml = types.SimpleNamespace(**old)
        [card] = nvml.open_nvml(0.1)
        for _ in range(5):
            time.sleep(0.1)
            [row] = card.read()
        print(json.dumps(row))
    """
    row = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert (shares(row), traffic(row)) == (WITHOUT_GPM, TRAFFIC)


@pytest.mark.slow
def test_however_fast_it_is_read_the_figure_is_true_and_stays(machine):
    machine().nvidia[0].hopper()
    with Sampler(0.02) as stream:
        seen = [first(sample)["sm_activity_percent"] for sample in islice(stream, 40)]
    assert set(seen[: seen.index(45)]) <= {None} and set(seen[seen.index(45) :]) == {45}


@pytest.mark.slow
@pytest.mark.parametrize(("gpm", "thrifty"), [(1, False), (1, True), (0, False), (0, True)])
def test_no_figure_reaches_further_back_than_its_lag(machine, gpm, thrifty):
    [card] = machine().nvidia
    card.set(gpm=gpm, chatter_bytes_per_s=100)
    with Sampler(0.1, thrifty=thrifty) as stream:
        until(stream, lambda sample: traffic(first(sample)) == TRAFFIC)
        card.constant(0)
        stopped = time.time()
        *before, _ = samples_until(stream, lambda sample: 0 < (traffic(first(sample))[0] or 0) < 1000)
    known = [sample for sample in before if traffic(first(sample))[0]]
    assert all(sample["time"] - first(sample)["activity_lag_s"] < stopped for sample in known)


@pytest.mark.slow
def test_a_card_that_has_none_of_it_is_asked_once(machine):
    [card] = machine().nvidia
    card.refuse("byte_counters", "throughput")
    with Sampler(0.1) as stream:
        rows = [first(sample) for sample in islice(stream, 25)]
    assert {value for row in rows for value in [*shares(row)[:2], *traffic(row)]} == {None}
    asked = [card.asked(call) for call in ("gpm_support", "gpm_sample", "byte_counters", "throughput")]
    assert asked == [1, 0, 2, 2]  # a direction each


@pytest.mark.slow
def test_a_thrifty_reader_asks_about_once_a_second(machine):
    hopper, older = machine(2).nvidia
    hopper.hopper()
    with Sampler(0.1, thrifty=True) as stream:
        samples = list(islice(stream, 30))
    seconds = samples[-1]["time"] - samples[0]["time"]
    assert 2 < hopper.asked("gpm_sample") <= seconds + 3
    assert 2 < older.asked("byte_counters") / 2 <= seconds + 3
    assert shares(first(samples[-1])) == ON_HOPPER


@pytest.mark.slow
def test_counters_that_a_profiler_holds_are_null_until_it_lets_go(machine):
    [card] = machine().nvidia
    card.hopper()
    with Sampler(0.05) as stream:
        until(stream, lambda sample: shares(first(sample)) == ON_HOPPER)
        card.refuse("gpm_sample", error=IN_USE)
        held = until(stream, lambda s: (shares(first(s)), traffic(first(s))) == (WITHOUT_GPM, TRAFFIC))
        assert (statuses(held), codes(held)) == (["ok"], [])
        card.refuse("gpm_sample", error=0)
        until(stream, lambda sample: shares(first(sample)) == ON_HOPPER)


@pytest.mark.slow
@pytest.mark.parametrize("away", ["asleep", "lost"])
def test_a_card_that_goes_away_has_its_buffers_freed_and_starts_anew(machine, away):
    made = machine()
    [card], [on_bus] = made.nvidia, made.nvidia_on_bus
    card.hopper()

    def send_away(gone):
        on_bus.sleep(gone) if away == "asleep" else card.set(fault="lost" if gone else None)

    with Sampler(0.05) as stream:
        until(stream, lambda sample: shares(first(sample)) == ON_HOPPER)
        assert made.driver.gpm_buffers == 2
        send_away(True)
        until(stream, lambda sample: statuses(sample) == [away])
        assert made.driver.gpm_buffers == 0
        card.constant(100)
        send_away(False)
        assert shares(first(until(stream, lambda sample: shares(first(sample))[0]))) == [90, 60, 40]


@pytest.mark.slow
def test_the_link_of_a_card_that_is_seldom_read_is_left_alone_meanwhile(machine):
    [card] = machine().nvidia
    with Sampler(60, complete=True) as stream:
        next(iter(stream))
        time.sleep(0.3)
        stream.read_now()  # too late to follow on from the last, so the link is watched
        next(iter(stream))
        time.sleep(2)
        asked = card.calls
        time.sleep(0.3)
        assert card.calls == asked


def test_each_gpu_instance_is_sampled_once_and_the_parent_has_only_its_link(machine):
    made = machine(2)
    hopper, ampere = made.nvidia
    hopper.hopper(slices=3, compute_instances=2)
    ampere.set(slices=2)
    parent, older = read_once()["devices"]
    assert [(part["gpu_instance"], *shares(part)) for part in parent["slices"]] == [
        (3, *ON_HOPPER),
        (3, *ON_HOPPER),
        (4, 22.5, 15, 10),
    ]
    assert [shares(row) for row in [parent, older, *older["slices"]]] == [[None] * 3] * 4
    assert made.driver.gpm_buffers == 4 and hopper.asked("byte_counters")


@pytest.mark.slow
def test_mig_is_reconfigured(machine):
    made = machine()
    [card] = made.nvidia
    card.hopper()

    def by_slice(sample):
        return [part["sm_activity_percent"] for part in first(sample)["slices"] or ()]

    with Sampler(0.05) as stream:
        until(stream, lambda sample: shares(first(sample)) == ON_HOPPER)
        card.set(slices=2)
        until(stream, lambda sample: by_slice(sample) == [45, 22.5])
        card.set(slices=1, layout=1)
        seen = samples_until(stream, lambda sample: by_slice(sample) == [45])
        assert not any(0 in by_slice(sample) for sample in seen) and made.driver.gpm_buffers == 2
        card.set(slices=0)
        until(stream, lambda sample: shares(first(sample)) == ON_HOPPER)
        assert made.driver.gpm_buffers == 2


@pytest.mark.slow
@pytest.mark.parametrize(("interval", "thrifty"), [(0.1, False), (0.5, False), (0.1, True)])
def test_counters_that_wrap_between_samples_give_the_true_rate(machine, interval, thrifty):
    [card] = machine().nvidia
    card.set(received_bytes_per_s=50e9)  # at a load of 50 they wrap every 0.17 s
    with Sampler(interval, thrifty=thrifty) as stream:
        rates = [traffic(first(sample))[0] for sample in islice(stream, round(2.5 / interval))]
    known = sorted(filter(None, rates))
    assert known[len(known) // 4] == pytest.approx(25e9, rel=0.15) and card.asked("throughput") == 0


@pytest.mark.slow
def test_counters_that_are_read_too_late_to_rule_out_a_wrap_give_nothing(machine):
    [card] = machine().nvidia
    card.set(received_bytes_per_s=60e9, fault="slow")  # each call takes 30 ms, so no step is short enough
    with Sampler(0.1) as stream:
        rates = [traffic(first(sample))[0] for sample in islice(stream, 25)]
    assert all(rate == pytest.approx(30e9, rel=0.3) for rate in rates if rate is not None)
    assert card.asked("byte_counters") > 10 and rates[-1] is None


@pytest.mark.slow
@pytest.mark.parametrize("counters", ["refused", "stuck at 0"])
def test_without_counters_the_blocking_call_is_used_and_holds_up_no_reading(machine, counters):
    [card] = machine().nvidia
    card.refuse("byte_counters") if counters == "refused" else card.set(fault="no-counts")
    with Sampler(0.05) as stream:
        seen = until(stream, lambda sample: traffic(first(sample))[0])
        assert traffic(first(seen)) == pytest.approx([1_000_400_000, 250_400_000], rel=0.001)
        card.set(glimpse_s=600)
        until(stream, lambda sample: traffic(first(sample)) == [None, None])
        card.constant(70)
        assert statuses(until(stream, lambda sample: first(sample)["utilization_percent"] == 70)) == ["ok"]


@pytest.mark.slow
def test_nvitop_reads_the_same_traffic(machine):
    pytest.importorskip("nvitop", reason="nvitop is not installed")
    machine().nvidia[0].hopper()
    script = "import nvitop; rates = nvitop.Device(0).pcie_throughput(); print([rates.rx, rates.tx])"
    kib = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert traffic(first(read_once())) == pytest.approx([1024 * rate for rate in kib], rel=0.001)
