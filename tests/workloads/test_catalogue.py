import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from accelmon.common.settings import tomllib
from accelmon.workloads.catalogue import ENTRY_POINT_GROUP, built_in
from accelmon.workloads.spec import PRESETS

PAGE = (Path(__file__).parents[2] / "docs" / "plugins.md").read_text(encoding="utf-8")


def block(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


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


def test_loading_it_imports_no_framework():
    script = (
        "import sys; from accelmon.workloads.catalogue import catalogue; assert 'matmul' in catalogue();"
        "print(*sys.modules.keys() & {'numpy', 'torch', 'pyopencl'})"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).split() == []


@pytest.mark.parametrize("workload", built_in().values(), ids=built_in())
def test_presets_name_only_parameters_that_exist(workload):
    assert set(workload.presets) <= set(PRESETS)
    for preset in workload.presets.values():
        for grid in [*preset.grids, *(preset.accelerator_grids or ())]:
            assert set(grid) <= {parameter.name for parameter in workload.parameters}


def test_the_plug_in_on_the_docs_page_runs(install, accelmon):
    pytest.importorskip("torch")
    ((name, target),) = tomllib.loads(block("toml"))["project"]["entry-points"][ENTRY_POINT_GROUP].items()
    install(name, target, block("python"))
    command = block("sh").splitlines()[-1].split()[1:]
    (result,) = accelmon(*command, "-d", "cpu", "--min-time", 0.1, "--json").records
    assert (result["workload"], result["status"], result["check"]["passed"]) == ("sort", "ok", True)
    assert result["rate"]["unit"] == "numbers/s"


def test_broken_plug_ins_say_why_and_spoil_nothing(install):
    head = "from accelmon import *\nW = "
    broken = {
        "raises": ("print('chatter'); import nowhere", "No module named 'nowhere'"),
        "exits": ("raise SystemExit('no licence')", "no licence"),
        "number": ("W = 3", "not a int"),
        "twin": (head + "Workload('matmul', '', 'a:b')", "already a workload"),
        "function": (head + "Workload('f', '', print)", "module:function"),
        "comma": (head + "Workload('c', '', 'a:b', (Parameter('n', '', 1)))", "tuple of"),
        "cuda": (head + "Workload('d', '', 'a:b', backends=('cuda',))", "backends must"),
    }
    for name, (source, _) in broken.items():
        install(name, f"plug_{name}:W", source)
    install("sound", "plug_sound:W", head + "Workload('sound', '', 'a:b')")
    script = (
        "from accelmon.workloads.catalogue import *;"
        "print(*catalogue()); print(*broken_plug_ins().values(), sep='\\n')"
    )
    names, *problems = subprocess.check_output([sys.executable, "-c", script], encoding="utf-8").splitlines()
    assert names.split() == [*built_in(), "sound"]
    for name, problem in zip(sorted(broken), problems, strict=True):
        assert broken[name][1] in problem and f"uninstall plug_{name}" in problem
