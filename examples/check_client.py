"""Guards a block of Python with the sidecar's check API, using only the standard library.

Try it with: python3 examples/check_client.py 127.0.0.1:8701 ann ann bob
"""

import json
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException
from typing import Any


class RefusedError(Exception):
    """A rule refused the call. `action` is what the rule wants the caller to get."""

    def __init__(self, decision: dict[str, Any]) -> None:
        self.rule: str = decision["rule"]
        self.action: dict[str, Any] = decision["action"]
        self.retry_after_ms: int | None = decision.get("retry_after_ms")
        super().__init__(self.action.get("message", f"refused by {self.rule}"))


class Tidegate:
    """Keep `timeout` above the `max_wait_ms` of any queue, or queued calls go ahead early."""

    def __init__(self, address: str = "127.0.0.1:8701", timeout: float = 2.0) -> None:
        self._address = address
        self._timeout = timeout

    @contextmanager
    def guard(self, interface: str, method: str, *args: object) -> Iterator[None]:
        """Raises RefusedError, or runs the block and reports how it ended."""
        call = {"type": "method", "interface": interface, "method": method, "args": args}
        decision = self._post("/v1/check", call)
        if decision.get("allowed") is False:
            raise RefusedError(decision)
        failed = True
        try:
            yield
            failed = False
        finally:
            if "ticket" in decision:
                self._post("/v1/done", {"ticket": decision["ticket"], "error": failed})

    def _post(self, route: str, body: object) -> dict[str, Any]:
        """Any trouble gives an empty answer, so that a dead sidecar never stops the service."""
        try:
            with closing(HTTPConnection(self._address, timeout=self._timeout)) as connection:
                connection.request("POST", route, json.dumps(body, default=str).encode())
                response = connection.getresponse()
                answer = json.load(response) if response.status in (200, 503) else None
                if answer and response.status == 503 and answer["error"]["code"] == "no_rules":
                    return {"allowed": False, "rule": "--require-rules", "action": {}}
        except (OSError, HTTPException, ValueError, LookupError):
            return {}
        return answer if isinstance(answer, dict) else {}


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
