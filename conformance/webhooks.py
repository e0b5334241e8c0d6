"""Sends every recorded webhook to a server, and looks for its effect.

No repository has the commits that the samples name. So each sample is sent after the
change that it describes is made to a scratch repository, whose state must then show.
"""

import hashlib
import hmac
import json
import os
import re
import urllib.error
import urllib.parse
import urllib.request
from dataclasses import dataclass, replace
from pathlib import Path

from .git import git
from .harness import CannotRun, Context, Json, write_table
from .server import Server, up

SECRET = "example-secret"
EVENT_HEADERS = {
    "github": "X-GitHub-Event",
    "gitlab": "X-Gitlab-Event",
    "gitea": "X-Gitea-Event",
}


@dataclass(frozen=True)
class Sample:
    path: Path
    forge: str
    headers: dict[str, str]

    @property
    def event(self) -> str:
        return self.headers[EVENT_HEADERS[self.forge]]

    @property
    def is_request(self) -> bool:
        return self.event in ("pull_request", "Merge Request Hook")

    @property
    def project(self) -> str:
        """Requests of different repositories share numbers, so each has its own."""
        if self.is_request:
            return f"{self.path.parent.name}-{self.path.stem}"
        return self.forge + "-sha256" * ("sha256" in self.path.name)

    @property
    def payload(self) -> Json:
        text = self.path.read_text()
        if text.startswith("payload="):
            text = urllib.parse.parse_qs(text)["payload"][0]
        return dict(json.loads(text))

    def send(self, server: Server, tampered: bool = False) -> int:
        headers, body = dict(self.headers), self.path.read_bytes()
        if tampered and self.forge == "gitlab":
            headers["X-Gitlab-Token"] += "x"
        elif tampered:
            body = body.replace(b"id", b"Id", 1)
        url = f"{server.url}/hooks/{self.project}"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(
                urllib.request.Request(url, body, headers), None, 60
            ) as reply:
                return int(reply.status)
        except urllib.error.HTTPError as error:
            return error.code


def read_samples(folder: Path) -> list[Sample]:
    samples = []
    for path in sorted(folder.glob("*/*.body")):
        lines = path.with_suffix(".headers").read_text().splitlines()
        pairs = (line.partition(":") for line in lines if line)
        samples.append(Sample(path, "gitea", {k: v.strip() for k, _, v in pairs}))
    for path in sorted(folder.glob("*/*.json")):
        forge, index = path.parent.name, (path.parent / "SOURCE.md").read_text()
        event = re.findall(rf"\| {re.escape(path.name)} \| `(.+?)`", index)[0]
        digest = hmac.new(SECRET.encode(), path.read_bytes(), hashlib.sha256)
        proof = {
            "github": {"X-Hub-Signature-256": f"sha256={digest.hexdigest()}"},
            "gitlab": {"X-Gitlab-Token": SECRET},
            "gitea": {"X-Gitea-Signature": digest.hexdigest()},
        }[forge]
        headers = {"Content-Type": "application/json", EVENT_HEADERS[forge]: event}
        samples.append(Sample(path, forge, headers | proof))
    if not samples:
        raise CannotRun(f"{folder} has no samples")
    return samples


def commit(repo: Path, ref: str) -> str:
    """Puts a new commit at a ref."""
    message = os.urandom(8).hex()
    sha = git(repo, "commit-tree", "root^{tree}", "-p", "root", "-m", message)
    git(repo, "update-ref", ref, sha)
    return sha


def watched(server: Server, name: str) -> str | None:
    try:
        return str(server.get(f"commits/{urllib.parse.quote(name, safe='')}")["sha"])
    except urllib.error.HTTPError as error:
        if error.code != 404:
            raise
        return None


def moves_ref(server: Server, repo: Path, sample: Sample) -> tuple[bool, str]:
    payload = sample.payload
    ref = payload["ref"]
    if not ref.startswith("refs/"):
        ref = f"refs/{'tags' if payload['ref_type'] == 'tag' else 'heads'}/{ref}"
    name, sha = ref.split("/", 2)[2], commit(repo, ref)
    if "annotated" in sample.path.name:
        git(repo, "tag", "--force", "--message", "Release", name, sha)
    if sample.send(server) != 202:
        return False, "is not accepted"
    server.wait_for(lambda: watched(server, name) == sha, pause=0.02)
    if "delete" not in sample.path.name:
        return True, f"moves {ref}"
    git(repo, "update-ref", "-d", ref)
    sample.send(server)
    server.wait_for(lambda: watched(server, name) is None, pause=0.02)
    return True, f"removes {ref}"


def opens_request(server: Server, repo: Path, sample: Sample) -> tuple[bool, str]:
    payload, name = sample.payload, sample.path.name
    if merge := payload.get("object_attributes"):
        number, target = merge["iid"], merge["target_branch"]
        head = commit(repo, f"refs/merge-requests/{number}/head")
    else:
        number, target = payload["number"], payload["pull_request"]["base"]["ref"]
        head = commit(repo, f"refs/pull/{number}/head")
    git(repo, "update-ref", f"refs/heads/{target}", "root")
    if (sample.send(server), sample.send(server)) != (202, 202):
        return False, "is not accepted"
    if "closed" in name or "merge" in name:
        [row] = server.items("requests")
        right = row["closed_at"] and row["merged"] == ("merge" in name)
        return right and not row["gate"], f"closes request {number}"
    server.wait_for(lambda: server.items("requests")[0]["head"], pause=0.02)
    [row] = server.items("requests")
    right = (row["number"], row["head"], row["target"]) == (number, head, target)
    if "fork" in name:
        held = row["state"] == "needs-approval" and not row["gate"]
        return right and held, f"holds request {number} for approval"
    base = git(repo, "rev-parse", "root")
    return right and row["base"] == base, f"opens a gate for request {number}"


def effect(server: Server, repo: Path, sample: Sample) -> tuple[bool, str]:
    if sample.send(server, tampered=True) != 401:
        return False, "is taken though tampered with"
    if "nosecret" in sample.path.name:
        return sample.send(server) == 401, "is refused"
    if sample.event in ("ping", "issue_comment"):
        return sample.send(server) == 200, "is answered and ignored"
    return (opens_request if sample.is_request else moves_ref)(server, repo, sample)


def check(context: Context) -> None:
    samples = read_samples(context.data / "webhooks")
    write_table(context.scratch / "cases.tsv", [("asm", "bytes"), ("nop", "90")])
    suite = {"name": "s", "kind": "encode", "format": "table", "driver": "lines"}
    suite_keys = suite | {"command": "cat", "corpus": {"dir": "cases.tsv"}}
    tables = []
    for name, forge in {sample.project: sample.forge for sample in samples}.items():
        ids = "sha256" if name.endswith("sha256") else "sha1"
        git(context.scratch, "init", "-b", "root", f"--object-format={ids}", name)
        git(context.scratch / name, "commit", "--allow-empty", "--message", "Start")
        keys = {"name": name, "repo": name, "branches": ["*"], "tags": ["*"]}
        webhook = {"forge": forge, "secret_env": "SAMPLE_SECRET"}
        config = context.config(keys | {"poll": "1h", "webhook": webhook}, suite_keys)
        tables.append(config.read_text())
    config.write_text("".join(tables))

    os.environ["SAMPLE_SECRET"] = SECRET
    with up(context, config, "", worker=False) as server:
        for sample in samples:
            own = replace(server, project=sample.project)
            holds, text = effect(own, context.scratch / sample.project, sample)
            context.report.expect(
                holds, f"{sample.path.parent.name}/{sample.path.name} {text}"
            )
