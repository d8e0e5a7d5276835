"""Makes a gRPC call for each line of input: {"method": PATH, "send"?: [ORDER]}.

Its arguments are an address and, unless it is to send only empty messages, the descriptor set.
"""

import json
import sys
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

import grpc

from orders import messages

channel = grpc.insecure_channel(sys.argv[1])
Order: Any = None
Receipt: Any = None
if sys.argv[2:]:
    Order, Receipt = messages(sys.argv[2])


def call(method: str, send: list[dict[str, Any]] | None = None) -> dict[str, Any]:
    """On the wire every kind of call is a stream. Each reply lets the next message go."""
    unsent = [Order(**order).SerializeToString() for order in send] if send else [b""]
    outbox: SimpleQueue[bytes | None] = SimpleQueue()

    def send_next() -> None:
        if unsent:
            outbox.put(unsent.pop(0))
        if not unsent:
            outbox.put(None)

    send_next()
    start: Any = channel.stream_stream(method)
    stream = start(iter(outbox.get, None), timeout=30)
    replies = []
    with suppress(grpc.RpcError):
        for reply in stream:
            replies.append(Receipt.FromString(reply).note if Receipt else reply.hex())
            send_next()
    outbox.put(None)
    trailers = dict(stream.trailing_metadata())
    return {"code": stream.code().value[0], "replies": replies, "trailers": trailers}


for line in sys.stdin:
    print(json.dumps(call(**json.loads(line))))
