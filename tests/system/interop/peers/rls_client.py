"""Stands in for Envoy, with Envoy's published messages. It takes an address and an Envoy file.

Each line of input is a request, {"ip", "headers", "hits"?}. The file's rate limit actions turn it
into descriptors for the rate limit service.
"""

import json
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import grpc
import yaml
from envoy.config.bootstrap.v3.bootstrap_pb2 import Bootstrap
from envoy.extensions.filters.network.http_connection_manager.v3 import http_connection_manager_pb2
from envoy.service.ratelimit.v3.rls_pb2 import RateLimitRequest, RateLimitResponse
from google.protobuf.json_format import ParseDict


def virtual_host(path: str) -> Any:
    """Fails on any field that Envoy's schema lacks."""
    import_module("envoy.extensions.filters.http.ratelimit.v3.rate_limit_pb2")
    import_module("envoy.extensions.filters.http.router.v3.router_pb2")
    import_module("envoy.extensions.upstreams.http.v3.http_protocol_options_pb2")
    bootstrap = ParseDict(yaml.safe_load(Path(path).read_text()), Bootstrap())
    manager = http_connection_manager_pb2.HttpConnectionManager()
    bootstrap.static_resources.listeners[0].filter_chains[0].filters[0].typed_config.Unpack(manager)
    return manager.route_config.virtual_hosts[0]


def descriptors(
    host: Any, ip: str, headers: dict[str, str | None], hits: int | None = None
) -> Iterator[dict[str, Any]]:
    def entry(action: Any) -> dict[str, str | None]:
        if action.HasField("remote_address"):
            return {"key": "remote_address", "value": ip}
        header = action.request_headers
        return {"key": header.descriptor_key, "value": headers.get(header.header_name)}

    for limit in host.rate_limits:
        entries = [
            entry(action)
            for action in limit.actions
            if entry(action)["value"] or not action.request_headers.skip_if_absent
        ]
        if all(each["value"] for each in entries):
            yield {"entries": entries, "hits_addend": hits and {"value": hits}}


def main(address: str, config: str) -> None:
    host = virtual_host(config)
    service = RateLimitRequest.DESCRIPTOR.file.services_by_name["RateLimitService"]
    should_rate_limit = grpc.insecure_channel(address).unary_unary(
        f"/{service.full_name}/{service.methods[0].name}",
        RateLimitRequest.SerializeToString,
        RateLimitResponse.FromString,
    )
    for line in sys.stdin:
        request = RateLimitRequest(domain="shop", descriptors=descriptors(host, **json.loads(line)))
        response = should_rate_limit(request, timeout=30)
        answer = {
            "code": RateLimitResponse.Code.Name(response.overall_code),
            "statuses": len(response.statuses),
            "headers": {header.key: header.value for header in response.response_headers_to_add},
            "body": response.raw_body.decode(),
        }
        print(json.dumps(answer))


main(*sys.argv[1:])
