"""Stores and senders on real libraries. A store prints its port, then each number that it is given.

A sender prints `acknowledged N`, `failed N` or `unread N` for each number, until it gets a line of input.
"""

import http.server
import select
import ssl
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import redis


def say(line):
    sys.stdout.write(f"{line}\n")
    sys.stdout.flush()


def numbers(pause, step=1):
    for number in range(0, 1_000_000, step):
        if select.select([sys.stdin], [], [], pause)[0]:
            return
        yield number


def grpc_store():
    handlers = {"Write": lambda number, _: say(number.decode()) or b"", "Read": lambda *_: b""}
    handlers = {name: grpc.unary_unary_rpc_method_handler(handler) for name, handler in handlers.items()}
    server = grpc.server(ThreadPoolExecutor(4), handlers=[grpc.method_handlers_generic_handler("Store", handlers)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    say(port)
    server.wait_for_termination()


def grpc_sender(*ports):
    """Writes and reads at once on one pick_first channel, and never retries."""
    options = [("grpc.lb_policy_name", "pick_first"), ("grpc.enable_http_proxy", 0)]
    channel = grpc.insecure_channel("ipv4:" + ",".join(f"127.0.0.1:{port}" for port in ports), options)
    write, read = (channel.unary_unary(f"/Store/{name}") for name in ["Write", "Read"])
    for number in numbers(0.005):
        written, fetched = (call.future(str(number).encode(), timeout=20) for call in [write, read])
        say(f"{'failed' if written.exception() else 'acknowledged'} {number}")
        if fetched.exception():
            say(f"unread {number}")


def https_store(certificate):
    """Stores at once, and acknowledges 300 ms later."""

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            say(self.path[1:])
            time.sleep(0.3)
            self.wfile.write(b"HTTP/1.1 204 Stored\r\n\r\n")

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    say(server.server_port)
    server.serve_forever()


def curl_sender(*ports):
    """Four requests to a connection. One that is not acknowledged is repeated at the next address."""
    for first in numbers(0, step=4):
        left = list(range(first, first + 4))
        for port in ports:
            urls = [f"https://127.0.0.1:{port}/{number}" for number in left]
            command = ["curl", "-ks", "--noproxy", "*", "-XPOST", "-w", "%{http_code}\n", *urls]
            codes = subprocess.run(command, capture_output=True, text=True).stdout.split() if left else []
            left = [number for number, code in zip(left, codes) if code != "204"]
        for number in range(first, first + 4):
            say(f"{'failed' if number in left else 'acknowledged'} {number}")


def redis_sender(pause, *ports):
    """One connection to each address, which is never checked before use. A failed command is repeated at the next."""
    connections = [redis.Connection(host="127.0.0.1", port=int(port)) for port in ports]
    for number in numbers(float(pause)):
        outcome = "failed"
        for connection in connections:
            try:
                connection.send_command("RPUSH", "numbers", number)
                connection.read_response()
                outcome = "acknowledged"
                break
            except redis.ConnectionError:
                connection.disconnect()
        say(f"{outcome} {number}")


def redis_list(port):
    for number in redis.Redis(host="127.0.0.1", port=int(port)).lrange("numbers", 0, -1):
        say(number.decode())


globals()[sys.argv[1]](*sys.argv[2:])
