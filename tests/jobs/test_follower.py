from accelmon.jobs.follower import Follower
from accelmon.jobs.records import new_job
from accelmon.jobs.running.launch import register
from accelmon.jobs.running.recorder import Recorder


def test_it_keeps_the_latest_findings_and_passes_over_a_later_releases_events():
    register(job := new_job("exec", "train", 1))
    recorder, follower = Recorder(job), Follower(job)
    for code in ("gpu-unused", "disk-wait"):
        recorder.emit({"event": "findings", "findings": [{"code": code}]})
    recorder.emit({"event": "not-invented-yet"})
    assert [event["event"] for event in follower.poll()] == ["opened", "findings", "findings"]
    assert follower.findings == [{"code": "disk-wait"}]
