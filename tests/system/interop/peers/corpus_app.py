"""The routes of corpus.json, as a WSGI application."""

import gzip
import hashlib
import json
import time
from collections.abc import Iterable, Iterator
from wsgiref.types import StartResponse, WSGIEnvironment

ECHOED = ("HTTP_X_", "HTTP_COOKIE", "HTTP_AUTHORIZATION", "HTTP_ORIGIN", "CONTENT_TYPE")


def stream() -> Iterator[bytes]:
    for number in range(3):
        yield f"data: {number}\n\n".encode()
        time.sleep(0.1)


def app(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
    path = environ["PATH_INFO"]
    sent = b"" if path == "/unread" else environ["wsgi.input"].read()
    status, headers = "200 OK", [("Content-Type", "text/plain")]
    if path == "/stream":
        start(status, headers)
        return stream()
    if path.startswith("/status/"):
        status, body = f"{path[-3:]} Chosen", b"" if path.endswith("04") else b"chosen"
        headers.append(("Location", "/echo"))
    elif path == "/unread":
        status, body = "413 Too Large", b"unread"
    elif path == "/cookies":
        headers += [("Set-Cookie", f"c{number}=1; Path=/") for number in range(110)]
        body = b"cookies"
    elif path == "/large":
        body = b"0123456789" * 300_000
    elif path == "/gzip":
        headers.append(("Content-Encoding", "gzip"))
        body = gzip.compress(b"squeezed" * 100, mtime=0)
    else:
        time.sleep(0.5 if path == "/slow" else 0)
        seen = {
            name: value
            for name, value in environ.items()
            if name.startswith(ECHOED) and "FORWARDED" not in name
        }
        request = [environ["REQUEST_METHOD"], environ["RAW_URI"], hashlib.sha256(sent).hexdigest()]
        body = json.dumps([request, seen], sort_keys=True).encode()
    start(status, [*headers, ("Content-Length", str(len(body)))] if body else headers)
    return [] if environ["REQUEST_METHOD"] == "HEAD" else [body]
