"""The staff side of the chat: escalations, the helpdesk and outgoing mail."""
