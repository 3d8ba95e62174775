"""Hides our tables from the host's Alembic, which would drop every table that has no model.

Importing this module registers the filter with every later autogeneration in the process.
"""

from collections.abc import Callable
from typing import Any

from alembic.autogenerate import comparators
from alembic.autogenerate.api import AutogenContext
from alembic.operations.ops import UpgradeOps
from alembic.util import DispatchPriority, PriorityDispatchResult

from chatapp.db import schema

# The host may run Alembic before the chat has migrated.
_FORMER_TABLES = frozenset(
    f"chat_{name}"
    for name in (
        *("activity", "events", "member_keys", "members"),
        *("outbox", "shared", "shortfalls", "turns"),
    )
)


@comparators.dispatch_for("autogenerate", priority=DispatchPriority.FIRST)
def exclude_chat_tables(context: AutogenContext, _: UpgradeOps) -> PriorityDispatchResult:
    """Add to the `include_name` and `include_object` filters of the host's env.py."""
    if context.metadata is schema.metadata:  # The comparison is our own.
        return PriorityDispatchResult.CONTINUE
    chat_tables = {*schema.metadata.tables, "chat_version"}
    chat_tables |= _FORMER_TABLES - {table.name for table in context.sorted_tables}
    run_host_name_filters: Callable[..., bool] = context.run_name_filters
    run_host_object_filters: Callable[..., bool] = context.run_object_filters

    def is_chat_table(name: str, schema_name: str | None) -> bool:
        """The host may have a `chat_rooms`, or a `chat_messages` in a database without the chat."""
        has_our_name = name in chat_tables or name.startswith("chat_search_index")
        return has_our_name and context.inspector.has_table("chat_version", schema_name)

    def run_name_filters(name: str, type_: str, parent_names: dict[str, Any]) -> bool:
        if type_ == "table" and is_chat_table(name, parent_names["schema_name"]):
            return False
        return run_host_name_filters(name, type_, parent_names)

    # The host may have a model of one of our tables. Alembic must not create that table again.
    def run_object_filters(item: Any, name: str, type_: str, *arguments: Any) -> bool:
        if type_ == "table" and is_chat_table(name, item.schema):
            return False
        return run_host_object_filters(item, name, type_, *arguments)

    vars(context).update(run_name_filters=run_name_filters, run_object_filters=run_object_filters)
    return PriorityDispatchResult.CONTINUE
