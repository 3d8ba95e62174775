"""Databases that earlier releases wrote, one for each stored format. Never change a dump.

`python -m tests.db.record_dump FORMAT` records one. Its JSON has these keys:

    tables         The rows of each table. Binary values are {"base64": ...}.
    time           The wall clock at the dump. It is a fixed date in the past.
    conversations  The `id` of each conversation and its owner's `token`, by a descriptive name.
    credentials    Cookies and sign-in links.
    expected       What the release itself showed. See tests/db/snapshots.py.
"""

import json
from base64 import b64decode, b64encode
from pathlib import Path

import sqlalchemy as sa

DIRECTORY = Path(__file__).parent


def restore_dump(deployment, format_number):
    """Load the dump of `format_number` into the empty database of `deployment`, and return it."""
    text = (DIRECTORY / f"{format_number}.json").read_text(encoding="utf-8")
    dump = json.loads(text, object_hook=_decode_binary)
    deployment.migrate_database(format_number)
    with deployment.engine.begin() as connection:
        for name, rows in dump["tables"].items():
            table = sa.Table(name, sa.MetaData(), autoload_with=connection)
            connection.execute(table.insert(), rows)
        if connection.dialect.name == "postgresql" and "chat_activity" in dump["tables"]:
            # Rows with explicit IDs do not advance the sequence.
            connection.exec_driver_sql(
                "SELECT setval(pg_get_serial_sequence('chat_activity', 'id'), max(id)) "
                "FROM chat_activity"
            )
    return dump


def read_tables(engine):
    """Return the rows of a SQLite database, without what the schema or its triggers produce."""
    metadata = sa.MetaData()
    metadata.reflect(
        engine, only=lambda name, _: not name.startswith(("chat_version", "chat_search_index"))
    )
    with engine.connect() as connection:
        connection.exec_driver_sql("BEGIN")  # One snapshot for all tables.
        return {
            name: [row._asdict() for row in connection.execute(table.select())]
            for name, table in sorted(metadata.tables.items())
        }


def write_dump(format_number, dump):
    (DIRECTORY / f"{format_number}.json").write_text(_format_json(dump) + "\n", encoding="utf-8")


def _format_json(value, depth=0):
    """Serialize `value` with one line for each table row and each expected result."""
    is_container = isinstance(value, dict | list) and value
    if not is_container or depth == 3 or (depth == 2 and len(str(value)) < 400):
        return json.dumps(value, ensure_ascii=False, default=_encode_binary)
    indent = " " * (depth + 1)
    if isinstance(value, dict):
        lines = [f'{indent}"{key}": {_format_json(item, depth + 1)}' for key, item in value.items()]
        return "{\n" + ",\n".join(lines) + "}"
    return "[\n" + ",\n".join(indent + _format_json(item, depth + 1) for item in value) + "]"


def _encode_binary(data):
    return {"base64": b64encode(data).decode()}


def _decode_binary(mapping):
    return b64decode(mapping["base64"]) if mapping.keys() == {"base64"} else mapping
