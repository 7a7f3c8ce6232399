import pytest

from accelmon.metering.meter import Meter
from accelmon.metering.results import device_state, join
from accelmon.metering.trace import MAX_POINTS
from accelmon.telemetry.sample import new_process
from tests.jobs.machines import CPUS, card, compute, cuda, inventory, sample

OK = {"status": "ok", "work_done": 6000.0}


def metered(reading, spans=((2.0, 5.0),), cpu_percent=0, devices=("nvidia:0", "cpu")):
    """Eight seconds of `reading(time)`, ten times a second and off the beat of the spans."""
    meter = Meter(devices)
    meter.own_pids = [100]
    for start, end in spans:
        meter.start_span(start)
        meter.end_span(end)
    for step in range(80):
        time = step / 10 + 0.03
        cards = [card(0, **reading(time)), card(1, power_w=999)]
        meter.add(sample(cards, time, utilization_percent=cpu_percent))
    return meter


def joined(meter, device=None, own_cpu_s=0.0):
    device = device or cuda(0)
    target = inventory([device], [card(0), card(1)]).targets[device["id"]]
    return join(OK, [target], meter, own_cpu_s)


def test_the_counter_is_preferred_and_only_the_timed_span_counts():
    fields = joined(metered(lambda t: {"energy_counter_j": 50 * t**2, "power_w": 1}))
    telemetry = fields["telemetry"]["nvidia:0"]
    assert telemetry["energy_source"] == "counter"
    assert telemetry["energy_j"] == pytest.approx(50 * (25 - 4), rel=1e-3)
    assert fields["work_per_joule"] == pytest.approx(6000 / 1050, rel=1e-3)


def test_power_is_integrated_over_each_span_without_a_counter():
    telemetry = metered(lambda t: {"power_w": 100 * t}, spans=[(1, 2), (5, 6)]).finish()["nvidia:0"]
    assert (telemetry["energy_source"], telemetry["energy_j"]) == ("power", pytest.approx(700, rel=1e-3))


def test_a_counter_that_is_zeroed_gives_no_negative_energy():
    meter = metered(lambda t: {"energy_counter_j": 100 * t + (9000 if t < 3 else 0)})
    assert meter.finish()["nvidia:0"]["energy_j"] == pytest.approx(300)


@pytest.mark.parametrize(
    ("reading", "span"),
    [
        (lambda t: {"power_w": 100}, (2, 2.5)),
        (lambda t: {}, (2, 5)),
        (lambda t: {"power_w": 100} if t < 3 else {"status": "lost"}, (2, 5)),
    ],
    ids=["short span", "no sensor", "card lost part-way"],
)
def test_energy_that_is_not_known_is_null(reading, span):
    fields = joined(metered(reading, [span]))
    assert fields["telemetry"]["nvidia:0"]["energy_j"] is None
    assert fields["work_per_joule"] is None


def test_unknown_readings_are_left_out_of_means():
    meter = metered(lambda t: {"utilization_percent": 80 if t < 3 else None})
    assert meter.finish()["nvidia:0"]["mean_utilization_percent"] == pytest.approx(80)


def test_the_figures_are_those_of_the_card_that_ran_it():
    meter = metered(lambda t: {"power_w": 5}, devices=["nvidia:1", "cpu"])
    telemetry = joined(meter, cuda(0, card_index=1))["telemetry"]
    assert list(telemetry) == ["nvidia:1", "cpu"]
    assert telemetry["nvidia:1"]["mean_power_w"] == 999


def test_an_unmatched_device_has_no_telemetry_and_says_why():
    fields = joined(metered(lambda t: {}, devices=["cpu"]), compute("cuda:0"))
    assert fields.get("telemetry") is None
    assert "matches no monitored device" in fields["telemetry_note"]


def holding(*processes):
    return lambda t: {"processes": list(processes)}


@pytest.mark.parametrize(
    ("reading", "flags"),
    [
        (lambda t: {"throttle": ["power-cap"]}, []),
        (lambda t: {"throttle": ["thermal"] if 3 < t < 3.2 else []}, ["throttled"]),
        (lambda t: {"throttle": ["thermal"] if t < 1.5 else []}, []),
        (holding(new_process(100, started=1)), []),
        (holding(new_process(100, started=1), new_process(7, kind="graphics")), []),
        (holding(new_process(100, started=1), new_process(7, started=1)), ["shared"]),
        (
            holding(new_process(100, started=1), new_process(7, kind="graphics", utilization_percent=60)),
            ["shared"],
        ),
        (holding(new_process(55555)), []),  # ours, seen from a container
        (holding(new_process(55555), new_process(55556)), ["shared"]),
    ],
)
def test_flags_from_the_card(reading, flags):
    assert joined(metered(reading))["flags"] == flags


@pytest.mark.parametrize(("own_cpu_s", "flags"), [(5.8, []), (3.0, ["shared"]), (None, [])])
def test_another_process_taking_the_cpu(own_cpu_s, flags):
    meter = metered(lambda t: {}, cpu_percent=100, devices=["cpu"])
    assert joined(meter, CPUS[0], own_cpu_s)["flags"] == flags


@pytest.mark.parametrize(("integrated", "width"), [(False, 1), (True, None)])
def test_an_integrated_gpu_has_no_link_to_judge(integrated, width):
    link = {"generation": 1, "width": 1, "max_generation": 5, "max_width": 16}
    meter = metered(lambda t: {"pcie": link, "memory_shared": integrated})
    state = device_state([inventory([cuda(0)], [card(0)]).targets["cuda:0"]], meter)
    assert (state["pcie"] or {}).get("width") == width


def test_a_long_trace_is_thinned_keeping_its_peak_and_exact_totals():
    meter = Meter(["nvidia:0"])
    meter.start_span(0)
    for second in range(10_001):
        meter.add(sample([card(0, power_w=100, utilization_percent=97 if second == 4321 else 5)], second))
    meter.end_span(10_000)
    assert meter.finish()["nvidia:0"]["energy_j"] == 1_000_000
    trace = meter.trace(0)
    assert MAX_POINTS / 2 <= len(trace["offsets_s"]) <= MAX_POINTS
    assert trace["devices"]["nvidia:0"]["utilization_percent"].count(97) == 1
    assert set(trace["devices"]["nvidia:0"]["clock_mhz"]) == {None}
