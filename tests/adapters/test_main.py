"""Starting an adapter by its folder and its module's name."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ADAPTERS = Path(__file__).resolve().parents[2] / "adapters"


def start(folder, *arguments, **environment):
    return subprocess.run(
        [sys.executable, ADAPTERS, *arguments],
        cwd=folder,
        env=os.environ | environment,
        input="",
        text=True,
        capture_output=True,
        check=False,
    )


@pytest.mark.parametrize("arguments", [[], ["cpu.machine"], ["--help"]])
def test_only_an_adapter_can_be_started(tmp_path, arguments):
    done = start(tmp_path, *arguments)
    assert (done.returncode, done.stdout) == (64, "")
    assert "cpu.qemu" in done.stderr


def test_arguments_reach_the_adapter(tmp_path):
    done = start(tmp_path, "ptx.cuda", "--help")
    assert done.returncode == 0
    assert "--ptx-version" in done.stdout


def test_pythonpath_selects_the_simulator_and_hides_no_adapter(tmp_path):
    site = tmp_path / "site"
    site.mkdir()
    (site / "unicorn.py").write_text("raise ImportError('the build under test')")
    for name in ("cpu.py", "protocol.py"):
        (site / name).write_text("raise SystemExit('not the adapter')")
    (tmp_path / "unicorn.py").write_text("raise SystemExit('not on PYTHONPATH')")
    done = start(tmp_path, "cpu.unicorn", PYTHONPATH="site")
    assert done.returncode == 69
    assert "the build under test" in done.stderr
