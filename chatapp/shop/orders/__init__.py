"""Orders: the data model, order sources, authorization and the `lookup_order` tool."""
