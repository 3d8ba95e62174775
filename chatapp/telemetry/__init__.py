"""Metrics, daily statistics and prices."""
