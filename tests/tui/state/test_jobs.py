from accelmon.jobs.records import new_job
from accelmon.jobs.service import JobService
from accelmon.jobs.storage.folder import JobFolder
from accelmon.tui.state.jobs import read_output


def test_output_reads_as_it_would_have_in_a_terminal():
    job = new_job("exec", "train", 1)
    (folder := JobFolder(job["uuid"])).prepare()
    folder.log.write_bytes(b"\x1b[32mok\x1b[0m\r\n 10%\r 50%\r100%\n\x1b]0;title\x07\xff\n")
    assert read_output(JobService(), job) == ["ok", "100%", "?]0;title?\ufffd"]
