"""Installing a plug-in for one test."""

import os

import pytest

from accelmon.workloads.catalogue import ENTRY_POINT_GROUP


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays a one-file package out as pip would."""
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)

    def lay_out(name, target, source):
        module = target.partition(":")[0]
        (tmp_path / f"{module}.py").write_text(source)
        (record := tmp_path / f"{module}-1.0.dist-info").mkdir()
        (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1.0\n")
        (record / "entry_points.txt").write_text(f"[{ENTRY_POINT_GROUP}]\n{name} = {target}\n")

    return lay_out
