"""A gRPC service at grpc.test. Run with no arguments, this file is the client, else the server."""

import os
import queue
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc


def serve(world: Any, port: int = 443) -> Any:
    """Serves TLS on port 443 only. It is a process, as gRPC's threads would not enter the world."""
    from lab.servers import Daemon
    from lab.world import ADDRESSES

    address = ADDRESSES["grpc.test"]
    files = [world.key, world.certificate] if port == 443 else []
    return Daemon(world, [sys.executable, __file__, f"{address}:{port}", *files], (address, port))


def refuse(_: bytes, context: Any) -> None:
    context.set_trailing_metadata([("why", "because")])
    context.abort(grpc.StatusCode.NOT_FOUND, "no such thing")


def echo_credentials(_: bytes, context: Any) -> bytes:
    credentials = dict(context.invocation_metadata())["authorization"]
    context.set_trailing_metadata([("seen", credentials)])
    return f"{len(credentials)} {credentials}".encode()


def run_server(address: str, *files: str) -> None:
    methods = {
        "Once": grpc.unary_unary_rpc_method_handler(lambda message, _: message[::-1]),
        "Both": grpc.stream_stream_rpc_method_handler(lambda messages, _: iter(messages)),
        "Fail": grpc.unary_unary_rpc_method_handler(refuse),
        "Secret": grpc.unary_unary_rpc_method_handler(echo_credentials),
    }
    server = grpc.server(ThreadPoolExecutor(4))
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("lab.Echo", methods)])
    if pair := tuple(Path(file).read_bytes() for file in files):
        server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
    else:
        server.add_insecure_port(address)
    server.start()
    server.wait_for_termination(120)


def run_client() -> None:
    channel = grpc.secure_channel("grpc.test", grpc.ssl_channel_credentials())
    large = os.urandom(3_000_000)
    print("once:", channel.unary_unary("/lab.Echo/Once")(large, timeout=20) == large[::-1])

    outgoing: queue.Queue[bytes | None] = queue.Queue()
    answers = channel.stream_stream("/lab.Echo/Both")(iter(outgoing.get, None), timeout=20)
    received = []
    for number in range(3):
        outgoing.put(b"%d" % number)
        received.append(next(answers).decode())
    outgoing.put(None)
    print("in turns:", received + list(answers))

    try:
        channel.unary_unary("/lab.Echo/Fail")(b"", timeout=20)
    except grpc.RpcError as error:
        print("Fail:", error.code().name, error.details(), dict(error.trailing_metadata())["why"])
    try:
        credentials = [("authorization", os.environ.get("TOKEN", "none"))]
        answer, call = channel.unary_unary("/lab.Echo/Secret").with_call(b"", 20, credentials)
        print("Secret:", answer.decode(), dict(call.trailing_metadata())["seen"])
    except grpc.RpcError as error:
        print("Secret:", error.code().name)


if __name__ == "__main__":
    run_server(*sys.argv[1:]) if sys.argv[1:] else run_client()
