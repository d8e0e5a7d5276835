"""Guards a block of Python with the sidecar's check API, using only the standard library.

Try it with: python3 examples/check_client.py 127.0.0.1:8701 ann ann bob
"""

import json
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from typing import Any

MAX_BODY_BYTES = 1 << 20


class RefusedError(Exception):
    """The call may not go ahead. `action` is what the rule wants the caller to get.

    `ref` finds the refusal in the console. It and `rule` are None if the sidecar has
    --require-rules, and no rules yet.
    """

    def __init__(self, answer: dict[str, Any]) -> None:
        self.rule: str | None = answer.get("rule")
        self.ref: str | None = answer.get("ref")
        self.action: dict[str, Any] = answer.get("action", {})
        self.retry_after_ms: int | None = answer.get("retry_after_ms")
        cause = answer.get("error", self.action)
        super().__init__(cause.get("message", f"refused by {self.rule}"))


class Tidegate:
    """Keep `timeout` above every limit's `max_wait_ms`, or waiting calls go ahead early."""

    def __init__(self, address: str = "127.0.0.1:8701", timeout: float = 2.0) -> None:
        self._address = address
        self._timeout = timeout

    @contextmanager
    def guard(self, interface: str, method: str, *args: object) -> Iterator[None]:
        """Raises RefusedError, or runs the block and reports how it ended."""
        decision = self._check({"type": "method", "interface": interface, "method": method}, args)
        error = decision.get("error")
        lacks_rules = isinstance(error, dict) and error.get("code") == "no_rules"
        if lacks_rules or decision.get("allowed") is False:
            raise RefusedError(decision)
        failed = True
        try:
            yield
            failed = False
        finally:
            if "ticket" in decision:
                with suppress(OSError, HTTPException):
                    self._post("/v1/done", _encode({"ticket": decision["ticket"], "error": failed}))

    def _check(self, call: dict[str, Any], args: object) -> dict[str, Any]:
        """Arguments that cannot be sent or read are left out, and the rules still decide.

        An error even then is the sidecar's own, as when it is overloaded, and stops no call.
        """
        body = None
        with suppress(Exception):  # An argument's own code can raise anything.
            body = _encode({**call, "args": args})
        try:
            if body and len(body) <= MAX_BODY_BYTES:
                # A sidecar that turns a body down may close the connection before it is sent.
                with suppress(ConnectionError):
                    answer = self._post("/v1/check", body)
                    if "allowed" in answer:
                        return answer
            return self._post("/v1/check", _encode({**call, "args_unreadable": True}))
        except (OSError, HTTPException):
            return {}  # A dead sidecar never stops the service.

    def _post(self, route: str, body: bytes) -> dict[str, Any]:
        with closing(HTTPConnection(self._address, timeout=self._timeout)) as connection:
            connection.request("POST", route, body)
            response = connection.getresponse()
            with suppress(ValueError, TypeError):
                return dict(json.load(response))
            return {}


def _encode(body: object) -> bytes:
    return json.dumps(body, default=str, allow_nan=False, ensure_ascii=False).encode()


def main(address: str, *users: str) -> None:
    tidegate = Tidegate(address)
    for user in users:
        try:
            with tidegate.guard("shop.Orders", "place", {"user": user}):
                if not user:
                    raise ValueError("no user")
                print(f"placed for {user}")
        except (RefusedError, ValueError) as error:
            print(f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
