"""The agent loop, its prompt, and the runs and leases that keep each answer on one worker."""
