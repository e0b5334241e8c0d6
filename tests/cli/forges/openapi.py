"""Holds the fake GitHub, and opwatch's calls to it, to GitHub's OpenAPI description.

It reads one call with its reply from each line, as JSON. It answers with their faults,
and with the reply filled out with the required fields that the fake left out.
"""

import json
import re
import sys
from functools import cache
from pathlib import Path
from urllib.parse import parse_qsl

import jsonschema_rs

DESCRIPTION = json.loads(Path(sys.argv[1]).read_bytes())
BLANKS = {"string": "", "integer": 1, "number": 1, "boolean": False, "array": []}
TIME = "2026-01-01T00:00:00Z"


def resolved(part):
    """A part of the description with no references, and its schemas in JSON Schema."""
    if isinstance(part, list):
        return [resolved(item) for item in part]
    if not isinstance(part, dict):
        return part
    if "$ref" in part:
        _, _, group, name = part["$ref"].split("/")
        return resolved(DESCRIPTION["components"][group][name])
    part = {key: resolved(value) for key, value in part.items() if key != "examples"}
    if part.get("nullable") is True:
        # The outer one keeps what `filled` and `invented` look at.
        fields = {key: part[key] for key in ("properties", "required") if key in part}
        return fields | {"nullable": True, "anyOf": [{"type": "null"}, part]}
    return part


@cache
def operation(template, method):
    return resolved(DESCRIPTION["paths"][template][method])


def find(method, path):
    """The operation whose path fits, with the fewest parameters."""
    fitting = []
    for template, methods in DESCRIPTION["paths"].items():
        if method in methods and template.split("/")[1] == path.split("/")[1]:
            pattern = re.sub(r"\{[^}]*\}", "[^/]+", re.sub(r"\{ref\}$", ".+", template))
            if re.fullmatch(pattern, path):
                fitting.append((template.count("{") - template.count("/"), template))
    return operation(min(fitting)[1], method) if fitting else None


def blank(schema):
    if schema.get("nullable"):
        return None
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return blank(choices[0])
    if "enum" in schema:
        return schema["enum"][0]
    if schema.get("format") == "date-time":
        return TIME
    return BLANKS.get(schema.get("type"), filled({}, schema))


def filled(value, schema):
    if isinstance(value, list):
        return [filled(item, schema.get("items", {})) for item in value]
    if not isinstance(value, dict):
        return value
    fields = schema.get("properties", {})
    value = {name: filled(own, fields.get(name, {})) for name, own in value.items()}
    return {name: blank(fields[name]) for name in schema.get("required", [])} | value


def invented(value, schema):
    """The fields that the description lacks, though it seldom forbids them."""
    if isinstance(value, list):
        for item in value:
            yield from invented(item, schema.get("items", {}))
    elif isinstance(value, dict) and (fields := schema.get("properties")):
        for name, own in value.items():
            yield from invented(own, fields[name]) if name in fields else [name]


def faults(what, value, schema):
    validator = jsonschema_rs.Draft4Validator(schema, validate_formats=False)
    for error in validator.iter_errors(value):
        yield f"{what} at {error.instance_path}: {error.message}"
    for name in invented(value, schema):
        yield f"{what} has an unknown field {name}"


def schema_of(message):
    return message.get("content", {}).get("application/json", {}).get("schema")


def check(method, path, query, body, status, reply):
    called = find(method.lower(), path)
    if called is None:
        return ["there is no such operation"], reply
    found = []
    parameters = [own for own in called.get("parameters", []) if own["in"] == "query"]
    fields = {own["name"]: own["schema"] for own in parameters}
    given = {k: int(v) if v.isdigit() else v for k, v in parse_qsl(query)}
    found += faults("the query", given, {"properties": fields or {"": {}}})
    if schema := schema_of(called.get("requestBody", {})):
        found += faults("the body", body, schema)
    # The description lists only some of the errors.
    if schema := schema_of(called["responses"].get(str(status), {})):
        reply = filled(reply, schema)
        found += faults("the reply", reply, schema)
    elif status < 300:
        found.append(f"it has no reply {status}")
    return found, reply


for line in sys.stdin:
    print(json.dumps(check(**json.loads(line))), flush=True)
