import pytest

from accelmon.telemetry.logind import kills_at_logout
from tests.rigs.sysfs import write

MAIN, DROP_INS = "etc/systemd/logind.conf", "etc/systemd/logind.conf.d"


@pytest.mark.parametrize(
    ("files", "user", "kills"),
    [
        ({}, "ada", None),
        ({MAIN: "[Login]\n#KillUserProcesses=no"}, "ada", False),
        ({"usr/lib/systemd/logind.conf": "[Login]\n#KillUserProcesses=yes"}, "ada", True),
        ({MAIN: "#KillUserProcesses=no\nKillUserProcesses = True"}, "ada", True),
        ({MAIN: "KillUserProcesses=yes"}, "root", False),
        ({MAIN: "KillUserProcesses=yes\nKillExcludeUsers=bo ada"}, "ada", False),
        ({MAIN: "KillUserProcesses=no\nKillOnlyUsers=ada"}, "ada", True),
        ({MAIN: "KillUserProcesses=yes", f"{DROP_INS}/9.conf": "KillUserProcesses=no"}, "ada", False),
        (
            {"usr/lib/systemd/logind.conf.d/9.conf": "KillUserProcesses=1", f"{DROP_INS}/9.conf": ""},
            "ada",
            None,
        ),
    ],
)
def test_loginds_files_are_read_as_systemd_reads_them(tmp_path, monkeypatch, files, user, kills):
    monkeypatch.setenv("ACCELMON_ROOT", str(tmp_path))
    write(tmp_path, files)
    assert kills_at_logout(user) is None  # systemd is not running
    (tmp_path / "run/systemd/system").mkdir(parents=True)
    assert kills_at_logout(user) is kills
