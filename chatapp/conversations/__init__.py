"""The message log: its events, reducer and transitions, which are pure, and its storage."""
