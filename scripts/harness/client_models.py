"""Writes the types of the clients and the console from docs/openapi.yaml, or checks them."""

import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import yaml

from harness.shell import CHECKOUT, Failure, run_main

Schema = dict[str, Any]

SCHEMAS = yaml.safe_load((CHECKOUT / "docs/openapi.yaml").read_bytes())["components"]["schemas"]
USED = """
    NewSession SessionChange Session Usage Fork NewSnapshot Snapshot NewPreview Preview Exec Report
    Entry Secret AuditRecord Problem
""".split()
# The clients' methods take these by themselves.
LEFT_OUT = {"Exec": "command argv code background", "Fork": "count", "NewPreview": "port"}
# The clients' classes have these names.
RENAMED = {"Session": "SessionInfo", "Exec": "ExecOptions", "Fork": "ForkOptions"}
NOTICE = "Written from docs/openapi.yaml by scripts/harness/client_models.py."


@dataclass(frozen=True)
class Language:
    path: str
    plain: dict[str, str]
    array: str
    mapping: str
    used: list[str] = field(default_factory=lambda: USED)
    left_out: dict[str, str] = field(default_factory=lambda: LEFT_OUT)
    renamed: dict[str, str] = field(default_factory=lambda: RENAMED)

    def type_of(self, schema: Schema) -> str:
        kind = schema.get("type")
        if "$ref" in schema:
            name = schema["$ref"].rpartition("/")[2]
            is_named = "properties" in SCHEMAS[name]
            return self.renamed.get(name, name) if is_named else self.type_of(SCHEMAS[name])
        if "enum" in schema:
            words = [json.dumps(word) for word in schema["enum"]]
            return f"Literal[{', '.join(words)}]" if self is PYTHON else " | ".join(words)
        if "anyOf" in schema or isinstance(kind, list):
            choices = schema.get("anyOf") or [{"type": each} for each in schema["type"]]
            return " | ".join(map(self.type_of, choices))
        if kind == "array":
            return self.array.format(self.type_of(schema["items"]))
        if kind == "object":
            values = schema.get("additionalProperties")
            return self.mapping.format(self.type_of(values) if values else "unknown")
        return self.plain[schema["type"]]


PYTHON = Language(
    "clients/python/src/mayfly/models.py",
    {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"},
    "list[{}]",
    "dict[str, {}]",
)
TYPESCRIPT = Language(
    "clients/typescript/src/models.ts",
    {name: name for name in ("string", "number", "boolean", "null")} | {"integer": "number"},
    "{}[]",
    "Record<string, {}>",
)
CONSOLE = replace(
    TYPESCRIPT,
    path="console/src/api/models.ts",
    used="""
        Session Report ExecSummary Reading Folder Preview Forks Snapshot Image LogLine Volume Tenant
        ShownSecret Webhook Token Identity Providers SignInLink SignedIn AuditRecord UsageReport
        Host Member Problem
    """.split(),
    left_out={},
    renamed={},
)


def needed(names: list[str]) -> Iterator[str]:
    """Each comes after those that it refers to."""
    for name in names:
        yield from needed(re.findall(r"schemas/(\w+)", json.dumps(SCHEMAS[name])))
        if "properties" in SCHEMAS[name]:
            yield name


def declaration(name: str, language: Language) -> Iterator[str]:
    schema, shown = SCHEMAS[name], language.renamed.get(name, name)
    required = schema.get("required", [])
    is_python = language is PYTHON
    yield f"\n\nclass {shown}(TypedDict):" if is_python else f"\nexport interface {shown} {{"
    for member, each in schema["properties"].items():
        kind = language.type_of(each)
        if member in language.left_out.get(name, "").split():
            continue
        if is_python:
            yield f"    {member}: {kind if member in required else f'NotRequired[{kind}]'}"
        else:
            yield f"    {member}{'' if member in required else '?'}: {kind};"
    if not is_python:
        yield "    [other: string]: unknown;\n}" if schema.get("additionalProperties") else "}"


def text_for(language: Language) -> str:
    imports = "from typing import Literal, NotRequired, TypedDict"
    opening = f'"""{NOTICE}"""\n\n# flake8: noqa: E501\n# fmt: off\n{imports}'
    names = dict.fromkeys(needed(language.used))
    lines = [line for name in names for line in declaration(name, language)]
    return "\n".join([opening if language is PYTHON else f"// {NOTICE}", *lines, ""])


def main() -> int:
    for language in PYTHON, TYPESCRIPT, CONSOLE:
        path = CHECKOUT / language.path
        if sys.argv[1:] != ["--check"]:
            path.write_text(text_for(language))
        elif path.read_text() != text_for(language):
            raise Failure(f"{path} is stale: PYTHONPATH=scripts python3 -m harness.client_models")
    return 0


if __name__ == "__main__":
    run_main(main)
