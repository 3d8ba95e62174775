"""Quotas on shared resources: requests, tokens, guesses, connections and CPU."""
