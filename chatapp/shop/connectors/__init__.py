"""Read-only connectors to the APIs of shop platforms."""
