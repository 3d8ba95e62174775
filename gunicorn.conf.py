from chatapp.gunicorn_conf import *  # noqa: F403
