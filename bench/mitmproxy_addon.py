"""Makes mitmproxy do the same work as the other proxies. mitmdump's output serves as its log."""

import os
from typing import Any

from lab.world import ADDRESSES

PLACEHOLDER, VALUE = os.environ["BENCH_PLACEHOLDER"], os.environ["BENCH_VALUE"]


def tls_clienthello(hello: Any) -> None:
    name = hello.context.client.sni
    hello.context.server.address, hello.context.server.sni = (ADDRESSES[name], 443), name


def request(flow: Any) -> None:
    if flow.request.method != "GET" or not flow.request.path.startswith("/v1/"):
        flow.kill()
    elif flow.request.headers.get("authorization") == f"Bearer {PLACEHOLDER}":
        flow.request.headers["authorization"] = f"Bearer {VALUE}"


def responseheaders(flow: Any) -> None:
    flow.response.stream = True
