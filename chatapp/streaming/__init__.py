"""Subscriptions to conversations, and the poller and watchdog that keep them up to date."""
