import pytest

from accelmon.reports.health import health_text, verdicts
from accelmon.runs.records import new_job, new_result

JOB = new_job("check", "Check", 2)
LINK = {"generation": 4, "width": 16, "max_generation": 4, "max_width": 16}
SOUND = {
    "power_limit_w": 300,
    "default_power_limit_w": 300,
    "pcie": LINK,
    "corrected_errors": 0,
    "uncorrected_errors": 0,
}


def burn(index, rate=100e12, state=None, throttle=(), **known):
    telemetry = {"throttle": list(throttle), "throttled_s": 4.0 * bool(throttle)}
    fields = {
        "workload": "burn",
        "device": f"cuda:{index}",
        "device_name": "Card",
        "status": "ok",
        "rate": rate and {"value": rate, "unit": "FLOP/s"},
        "telemetry": {f"nvidia:{index}": telemetry | {"mean_power_w": 290, "peak_temperature_c": None}},
        "flags": ["throttled"] if throttle else [],
        "details": {"device_state": SOUND | (state or {})},
    }
    return new_result(JOB, index, **fields | known)


@pytest.mark.parametrize(
    ("second", "verdict", "codes"),
    [
        (burn(1, 97e12), "pass", []),
        (burn(1, 10e12, device_name="Smaller card"), "pass", []),
        (burn(1, 85e12), "warn", ["slow"]),
        (burn(1, 50e12), "fail", ["slow"]),
        (burn(1, None, status="wrong"), "fail", ["wrong"]),
        (burn(1, None, status="timeout"), "fail", ["timeout"]),
        (burn(1, throttle=["thermal"]), "warn", ["throttled"]),
        (burn(1, throttle=["power-brake"]), "fail", ["throttled"]),
        (burn(1, state={"power_limit_w": 200}), "warn", ["power-limit"]),
        (burn(1, state={"pcie": LINK | {"width": 4}}), "warn", ["pcie"]),
        (burn(1, state={"pcie": LINK | {"generation": 1}}), "warn", ["pcie"]),
        (burn(1, state={"corrected_errors": 3}), "warn", ["ecc"]),
        (burn(1, state={"uncorrected_errors": 1}), "fail", ["ecc"]),
        (burn(1, workload="matmul"), "warn", ["incomplete"]),
    ],
)
def test_each_fault_is_laid_at_the_right_card(second, verdict, codes):
    sound, other = verdicts([burn(0), second])
    assert (sound["verdict"], sound["reasons"]) == ("pass", [])
    assert (other["verdict"], [reason["code"] for reason in other["reasons"]]) == (verdict, codes)


def test_a_pass_says_what_it_could_not_see():
    text = health_text(JOB, [burn(0, state={"uncorrected_errors": None}, device_name="Card\x1b[2J")])
    assert "PASS  cuda:0" in text and "100 TFLOP/s  290 W" in text
    assert "not checked: speed against a like device, ECC errors" in text
    assert "\x1b" not in text
