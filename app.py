"""The demo shop that `make run` serves."""

from chatapp.demo import create_app

app = create_app()
