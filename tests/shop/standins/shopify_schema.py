"""Shopify's published schema, with query validation and cost. It is downloaded from npm once."""

import gzip
import json
import re
import subprocess
import tarfile
import tempfile
from functools import cache
from pathlib import Path

import graphql

from chatapp.shop.connectors.shopify.api import API_VERSION
from tests.support.dependencies import require_program, skip_missing_dependency

NPM_PACKAGE = "@shopify/dev-mcp@1.16.0"
SCHEMA_PATH = Path(__file__).parents[3] / ".shopify_cache" / f"admin_{API_VERSION}.json.gz"
VALIDATION_RULES = [*graphql.specified_rules, graphql.NoDeprecatedCustomRule]


def download_schema():
    SCHEMA_PATH.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=SCHEMA_PATH.parent) as directory:
        command = [require_program("npm"), "pack", NPM_PACKAGE, "--prefer-offline"]
        if subprocess.run(command, cwd=directory, capture_output=True).returncode:
            skip_missing_dependency(f"the npm package {NPM_PACKAGE}")
        temporary_path = Path(directory, SCHEMA_PATH.name)
        with tarfile.open(next(Path(directory).glob("*.tgz"))) as package:
            temporary_path.write_bytes(
                package.extractfile(f"package/dist/data/{SCHEMA_PATH.name}").read()
            )
        temporary_path.replace(SCHEMA_PATH)


@cache
def load_schema():
    """Return the schema, and a map from each type name to the scopes that grant access to it."""
    if not SCHEMA_PATH.exists():
        download_schema()
    introspection = json.loads(gzip.decompress(SCHEMA_PATH.read_bytes()))["data"]
    scopes = {
        type_info["name"]: re.findall(r"`(read_\w+)`", type_info.get("requiredAccess") or "")
        for type_info in introspection["__schema"]["types"]
    }
    return graphql.build_client_schema(introspection, assume_valid=True), scopes


@cache
def parse_query(query):
    """Return the document and its validation errors, which include deprecated fields."""
    document = graphql.parse(query)
    return document, graphql.validate(load_schema()[0], document, VALIDATION_RULES)


def compute_cost(selections, parent_type, variables):
    """Return an upper bound on the documented cost: one point per object that could be returned."""
    total = 0
    for node in selections.selections:
        if node.selection_set and node.name.value != "pageInfo":
            field = parent_type.fields[node.name.value]
            field_type = graphql.get_named_type(field.type)
            child_cost = compute_cost(node.selection_set, field_type, variables)
            if field_type.name.endswith("Connection"):
                arguments = {arg.name.value: arg.value for arg in node.arguments or ()}
                first = graphql.value_from_ast_untyped(arguments["first"], variables)
                assert first <= 250, f"first={first} exceeds the maximum page size of 250"
                total += 2 + first * child_cost
            else:
                total += 1 + child_cost
    return total
