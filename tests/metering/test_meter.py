import pytest

from accelmon.jobs.records import new_job, new_result
from accelmon.metering.diagnosis.window import Window
from accelmon.metering.meter import Meter
from accelmon.metering.results import Placement, build_result, device_state, problems_of
from accelmon.metering.rules import Pids, company
from accelmon.metering.trace import MAX_POINTS
from accelmon.telemetry.sample import new_problem, new_process, new_slice
from accelmon.worker.protocol import without_timings
from tests.jobs.machines import card, sample

PROMPT = {"load_lag_s": 0, "power_lag_s": 0}


def metered(reading, spans=((2.0, 5.0),), cpu_percent=0, devices=("nvidia:0", "cpu")):
    """Eight seconds of `reading(time)`, ten times a second and off the beat of the spans."""
    meter = Meter(devices)
    meter.pids = Pids([100])
    for start, end in spans:
        meter.start_span(start)
        meter.end_span(end)
    for step in range(80):
        time = step / 10 + 0.03
        cards = [card(0, **PROMPT | reading(time)), card(1, **PROMPT, power_w=999)]
        meter.add(sample(cards, time, utilization_percent=cpu_percent))
    return meter


def joined(meter, ran_on="nvidia:0", own_cpu_s=0.0, **place):
    outcome = without_timings("ok", None) | {"work_done": 6000.0}
    blank = new_result(new_job("run", "matmul", 1), 0, started=0)
    return build_result(
        blank, outcome, meter, Placement([ran_on] if ran_on else [], cpu_s=own_cpu_s, **place)
    )[0]


def test_the_counter_is_preferred_and_only_the_timed_span_counts():
    fields = joined(metered(lambda t: {"energy_counter_j": 50 * t**2, "power_w": 1}))
    telemetry = fields["telemetry"]["nvidia:0"]
    assert telemetry["energy_source"] == "counter"
    assert telemetry["energy_j"] == pytest.approx(50 * (25 - 4), rel=1e-3)
    assert fields["work_per_joule"] == pytest.approx(6000 / 1050, rel=1e-3)


def test_power_is_integrated_over_each_span_without_a_counter():
    telemetry = metered(lambda t: {"power_w": 100 * t}, spans=[(1, 2), (5, 6)]).finish()["nvidia:0"]
    assert (telemetry["energy_source"], telemetry["energy_j"]) == ("power", pytest.approx(700, rel=0.02))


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
    meter = metered(lambda t: {"utilization_percent": None if 3 < t < 3.4 else 80})
    assert meter.finish()["nvidia:0"]["mean_utilization_percent"] == pytest.approx(80)


def test_the_figures_are_those_of_the_card_that_ran_it():
    meter = metered(lambda t: {"power_w": 5}, devices=["nvidia:1", "cpu"])
    telemetry = joined(meter, "nvidia:1")["telemetry"]
    assert list(telemetry) == ["nvidia:1", "cpu"]
    assert telemetry["nvidia:1"]["mean_power_w"] == 999


def test_an_unmatched_device_has_no_telemetry_and_says_why():
    result = joined(metered(lambda t: {}, devices=["cpu"]), None, complete=False, notes=["No match."])
    assert (result["ran_on"], result["telemetry"], result["telemetry_note"]) == (None, None, "No match.")


def test_a_card_that_never_answers_is_named():
    result = joined(metered(lambda t: {"status": "stale"}))
    assert result["ran_on"] == ["nvidia:0"] and "nvidia:0 gave no reading" in result["telemetry_note"]


def test_only_problems_that_bear_on_the_jobs_devices_are_noted():
    problems = [
        new_problem("partial-view", "Only yours.", "intel:0"),
        new_problem("device-lost", "Lost.", "nvidia:1"),
        new_problem("driver-mismatch", "Reboot."),
    ]
    assert [problems_of([name], problems) for name in ("intel:0", "amd:0", "cpu")] == [
        ["Only yours."],
        [],
        ["Reboot."],
    ]


def test_the_counter_bridges_a_silence_of_the_card():
    meter = metered(lambda t: {"status": "stale"} if 2 < t < 6 else {"energy_counter_j": 100 * t}, [(1, 7)])
    assert meter.finish()["nvidia:0"]["energy_j"] == pytest.approx(600)


def test_the_counter_bridges_a_pause_of_the_sampler():
    meter = Meter(["nvidia:0"])
    meter.start_span(0)
    meter.end_span(40)
    for time in (step / 10 for step in range(401) if not 50 < step < 350):
        meter.add(sample([card(0, energy_counter_j=100 * time)], time))
    assert meter.finish()["nvidia:0"]["energy_j"] == pytest.approx(4000)


@pytest.mark.parametrize(("slowed_s", "flags"), [(0.5, []), (20, ["throttled"])])
def test_a_slowdown_is_not_lost_in_a_long_case(slowed_s, flags):
    meter = Meter(["nvidia:0"])
    meter.start_span(0)
    meter.end_span(600)
    for time in (step / 2 for step in range(1201)):
        meter.add(sample([card(0, throttle=["thermal"] if 9 < time <= 9 + slowed_s else [])], time))
    assert joined(meter)["flags"] == flags


def test_a_job_in_a_container_may_be_as_many_strange_pids_as_it_has_processes():
    ranks = card(0, processes=[new_process(55555), new_process(55556)])
    assert [len(company(ranks, Pids(own)).rivals) for own in ([100], [100, 101])] == [2, 0]


def holding(*processes):
    return lambda t: {"processes": list(processes)}


@pytest.mark.parametrize(
    ("reading", "flags"),
    [
        (lambda t: {"throttle": ["power-cap"]}, []),
        (lambda t: {"throttle": ["thermal"] if 3 < t < 3.4 else []}, ["throttled"]),
        (lambda t: {"throttle": ["thermal"] if 3 < t < 3.1 else []}, []),
        (lambda t: {"processes": [new_process(7, started=1)] if 3 < t < 3.1 else []}, []),
        (holding(new_process(100, started=1), new_process(7, started=1, utilization_percent=0)), []),
        (lambda t: {"throttle": ["thermal"] if t < 1.5 else []}, []),
        (holding(new_process(100, started=1)), []),
        (holding(new_process(100, started=1), new_process(7, kind="graphics")), []),
        (holding(new_process(100, started=1), new_process(7, started=1)), ["shared"]),
        (
            holding(new_process(100, started=1), new_process(7, kind="graphics", utilization_percent=60)),
            ["shared"],
        ),
        (lambda t: {"processes": [new_process(7, started=1)], "slices": [new_slice()] * 2}, []),
        (holding(new_process(55555)), []),  # ours, seen from a container
        (holding(new_process(55555), new_process(55556)), ["shared"]),
    ],
)
def test_flags_and_findings_from_the_card_agree(reading, flags):
    assert joined(metered(reading))["flags"] == flags
    window = Window()
    for step in range(30):
        window.add_sample(time := 2.03 + step / 10, sample([card(0, **reading(time))]), Pids([100]))
    assert [finding["code"] for finding in window.findings(["nvidia:0"])] == flags


@pytest.mark.parametrize(("own_cpu_s", "flags"), [(5.8, []), (3.0, ["shared"]), (None, [])])
def test_another_process_taking_the_cpu(own_cpu_s, flags):
    meter = metered(lambda t: {}, cpu_percent=100, devices=["cpu"])
    assert joined(meter, "cpu", own_cpu_s)["flags"] == flags


@pytest.mark.parametrize(("integrated", "width"), [(False, 1), (True, None)])
def test_an_integrated_gpu_has_no_link_to_judge(integrated, width):
    link = {"generation": 1, "width": 1, "max_generation": 5, "max_width": 16}
    meter = metered(lambda t: {"pcie": link, "memory_shared": integrated})
    state = device_state(meter.tallies["nvidia:0"])
    assert (state["pcie"] or {}).get("width") == width


def test_a_long_trace_is_thinned_keeping_its_peak_and_exact_totals():
    meter = Meter(["nvidia:0"])
    meter.start_span(0)
    for second in range(10_001):
        meter.add(sample([card(0, power_w=100, utilization_percent=97 if second == 4321 else 5)], second))
    meter.end_span(10_000)
    assert meter.finish()["nvidia:0"]["energy_j"] == 1_000_000
    trace = meter.trace()
    assert MAX_POINTS / 2 <= len(trace["offsets_s"]) <= MAX_POINTS
    assert trace["devices"]["nvidia:0"]["utilization_percent"].count(97) == 1
    assert set(trace["devices"]["nvidia:0"]["clock_mhz"]) == {None}
