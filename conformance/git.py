"""The git program, without the user's settings."""

import os
from pathlib import Path

from .harness import run


def git(repo: Path, *args: str, stdin: str = "") -> str:
    env = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    identity = ["-c", "user.name=Releases", "-c", "user.email=releases@example.org"]
    return run(["git", *identity, *args], cwd=repo, env=env, stdin=stdin).stdout.strip()
