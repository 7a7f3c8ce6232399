from accelmon.jobs.running.pace import Pace


def case(model, min_time_s=2):
    return {"workload": "cnn", "device": "cpu", "params": {"model": model}, "min_time_s": min_time_s}


def test_a_repeat_is_expected_to_take_what_it_took_before():
    pace = Pace()
    pace.begin(case("small"), [case("large")] * 2)
    assert pace.job_left_s(4, 6) == 6 + 2 * 10
    pace.end(case("small"), 10)
    pace.end(case("large"), 100)
    pace.begin(case("small"), [case("large"), case("new")])
    assert pace.job_left_s(1, None) == 9 + 100 + 55


def test_until_stopped_has_no_time_left():
    pace = Pace()
    pace.begin(case("small", None), [])
    assert pace.job_left_s(5, None) is None
