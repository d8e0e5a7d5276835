"""The service that gunicorn runs. Each call holds a worker for as long as its query says."""

import time
from wsgiref.types import StartResponse, WSGIEnvironment


def app(environ: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
    time.sleep(int(environ["QUERY_STRING"].removeprefix("micros=")) / 1e6)
    start_response("204 No Content", [])
    return []
