"""The jobs that docs/ci.md shows."""

import re
import subprocess
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parents[2]
PAGE = (ROOT / "docs/ci.md").read_text(encoding="utf-8")
GITHUB, GITLAB = re.findall(r"^```yaml\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


def test_the_workflow_is_valid() -> None:
    command = [ROOT / "target/tools/actionlint/bin/actionlint", "-"]
    linted = subprocess.run(command, input=GITHUB, text=True, capture_output=True)
    assert (linted.returncode, linted.stdout, linted.stderr) == (0, "", "")


def test_a_merge_group_has_a_target() -> None:
    [job] = yaml.safe_load(GITHUB)["jobs"].values()
    [variable] = re.findall(r'--against "\$(\w+)"', job["steps"][0]["run"])
    assert "github.event.merge_group.base_ref" in job["env"][variable]


def test_no_job_has_the_name_of_the_status() -> None:
    assert "opwatch" not in [*yaml.safe_load(GITHUB)["jobs"], *yaml.safe_load(GITLAB)]
