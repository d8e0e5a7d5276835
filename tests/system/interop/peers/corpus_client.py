"""Sends each line's case of corpus.json to its address with http.client, and prints the answer.

It keeps a connection for as long as the answers allow, and never tries a request twice.
"""

import hashlib
import http.client
import json
import sys
from typing import Any

http.client._MAXHEADERS = 200  # type: ignore[attr-defined]
kept: dict[str, http.client.HTTPConnection] = {}


def send(address: str, case: dict[str, Any]) -> dict[str, Any]:
    if case["is_first"] or address not in kept:
        kept[address] = http.client.HTTPConnection(address, timeout=30)
    headers = case["headers"] | ({"expect": "100-continue"} if case.get("expect") else {})
    whole = b"x" * case["size"] if "size" in case else None
    body = iter([whole[:1000], whole[1000:]]) if whole and case.get("chunked") else whole
    kept[address].request(case["method"], case["target"], body, headers)
    answer = kept[address].getresponse()
    digest = hashlib.sha256(answer.read()).hexdigest()
    return {"status": answer.status, "headers": answer.getheaders(), "body": digest}


for line in sys.stdin:
    try:
        print(json.dumps(send(**json.loads(line))))
    except (OSError, http.client.HTTPException) as error:
        print(json.dumps({"error": repr(error)}))
