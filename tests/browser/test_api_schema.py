"""schemathesis finds no 5xx, and no reply outside the OpenAPI document.

OPWATCH_API_EXAMPLES sets how many requests it makes up for each route, and
OPWATCH_API_SEED which.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote, urlencode

import harness
import pytest
import toy
from harness import Site
from playwright.sync_api import Page

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]


@pytest.fixture(scope="module")
def spare(folder: Path, history: toy.History) -> Iterator[Site]:
    """A server of its own, since these requests change things."""
    with harness.serve(folder / "spare", toy.tracked(folder / "toy")) as running:
        yield running


def test_no_parameter_fails_on_a_nul_or_a_huge_number(
    reader: Page, spare: Site
) -> None:
    sound = {"project": "toy", "suite": "encoder", "opcode": "mul", "commit": "main"}
    sound |= {"from": "v1.0", "to": "main"}
    numbers = [str(2**31), str(2**63 - 1), str(2**64 - 1)]
    for path, methods in spare.api("/openapi.json")["paths"].items():
        parameters = methods.get("get", {}).get("parameters", [])
        needed = {
            each["name"]: sound.get(each["name"], "1")
            for each in parameters
            if each["required"]
        }
        for each in parameters:
            counts = each["schema"]["type"] == "integer" or each["name"] == "cursor"
            for odd in numbers if counts else ["m\0"]:
                values = needed | {each["name"]: odd}
                address = path.format(**{k: quote(v) for k, v in values.items()})
                address += f"?{urlencode(values)}"
                reply = reader.request.get(f"{spare.url}/api/v1{address}")
                assert reply.status < 500, address

    for path, body, status in [
        ("regressions/1/triage", {"comment": "a\0"}, 200),
        ("regressions/1/triage", {"bug": "https://a\0"}, 422),
        ("bisections", {"good": "v1.0\0", "bad": "main"}, 422),
        ("bisections", {"good": "v1.0", "bad": "main", "opcodes": ["\0"]}, 400),
        ("bisections", {"good": "v1.0", "bad": "main", "max_builds": 2**32 - 1}, 202),
    ]:
        reply = reader.request.post(
            f"{spare.url}/api/v1/projects/toy/{path}",
            data=body,
            headers=toy.through_proxy("sam"),
        )
        assert reply.status == status, body


def settings(history: toy.History) -> str:
    """Makes most requests name things that exist, so that they get past 404."""
    revisions = ["main", "v1.0", history.unbuildable, history.broke_say]
    known = {
        "path.project": ["toy"],
        "path.suite": ["encoder"],
        "path.opcode": ["mul", "sub", "div"],
        "path.commit": revisions,
        "path.regression": [1, 2, 3],
        "path.case": [0, 7, 20],
        "path.run": [1, 2, 3, 4],
        "query.at": revisions,
        "query.from": [*revisions[:2], "wide"],
        "query.to": [*revisions[:2], "narrow"],
        "query.q": ["mul", "r1", "Tidy"],
        "query.cursor": ["0", "1"],
        "body.good": ["v1.0"],
        "body.bad": ["main"],
    }
    lines = ["[parameters]"]
    for index, name in enumerate(known):
        chance = 0.95 if name == "path.project" else 0.7
        lines.append(
            f'"{name}" = {{ dictionary = "d{index}", probability = {chance} }}'
        )
    for index, values in enumerate(known.values()):
        lines.append(f"[dictionaries.d{index}]\nvalues = {json.dumps(values)}")
    return "\n".join(lines)


def test_every_reply_is_within_the_schema(
    spare: Site, history: toy.History, tmp_path: Path
) -> None:
    (tmp_path / "schemathesis.toml").write_text(settings(history))
    command = [
        *[sys.executable, "-m", "schemathesis.cli", "run"],
        f"{spare.url}/api/v1/openapi.json",
        f"--header=Authorization: Bearer {spare.token('admin', 'fuzzer')}",
        f"--checks={','.join(CHECKS)}",
        "--phases=fuzzing",
        f"--max-examples={os.environ.get('OPWATCH_API_EXAMPLES', '15')}",
        f"--seed={os.environ.get('OPWATCH_API_SEED', '1')}",
        "--generation-database=none",
        "--suppress-health-check=all",
        "--request-timeout=120",
        "--max-redirects=0",
        "--no-color",
    ]
    ran = subprocess.run(
        command,
        cwd=tmp_path,
        env=os.environ | {"NO_PROXY": "127.0.0.1"},
        capture_output=True,
        text=True,
        timeout=3600,
    )
    print(ran.stdout, ran.stderr)
    assert ran.returncode == 0
    routes = sum(map(len, spare.api("/openapi.json")["paths"].values()))
    assert f"Tested: {routes}\n" in ran.stdout
