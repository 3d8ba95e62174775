"""The chat in a server process: the worker's lifecycle, its background tasks, and gunicorn."""
