"""Serves orders.proto, knowing nothing of Tidegate. Its argument is the descriptor set."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc

from orders import messages

Order, Receipt = messages(sys.argv[1])
CODES = {code.value[0]: code for code in grpc.StatusCode}


def finish(order: Any, context: grpc.ServicerContext) -> None:
    context.set_trailing_metadata((("served-by", "python"),))
    if order.fail_with:
        context.abort(CODES[order.fail_with], "as asked")


def place(order: Any, context: grpc.ServicerContext) -> Any:
    finish(order, context)
    return Receipt(note=order.buyer.user_name)


def track(order: Any, context: grpc.ServicerContext) -> Iterator[Any]:
    for item in range(order.items):
        yield Receipt(note=str(item))
    finish(order, context)


def haggle(orders: Iterator[Any], _: grpc.ServicerContext) -> Iterator[Any]:
    for order in orders:
        yield Receipt(note=order.buyer.user_name)


codec = (Order.FromString, Receipt.SerializeToString)
methods: dict[str, Any] = {
    "Place": grpc.unary_unary_rpc_method_handler(place, *codec),
    "Track": grpc.unary_stream_rpc_method_handler(track, *codec),
    "Haggle": grpc.stream_stream_rpc_method_handler(haggle, *codec),
}
handler = grpc.method_handlers_generic_handler("shop.Orders", methods)
server = grpc.server(ThreadPoolExecutor(4), [handler])
port = server.add_insecure_port("127.0.0.1:0")
server.start()
print(f"listening on http://127.0.0.1:{port}")
server.wait_for_termination()
