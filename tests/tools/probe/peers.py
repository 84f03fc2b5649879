"""Servers to point a client at: real gRPC ones, and ones that are anything but."""

import contextlib
import http.server
import json
import shutil
import socket
import socketserver
import ssl
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dns.message
import dns.rdatatype
import dns.rrset
import grpc
import h2.config
import h2.connection
import h2.events
import pytest
import trustme
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

EMPTY_SETTINGS = b"\x00\x00\x00\x04\x00\x00\x00\x00\x00"
CA = trustme.CA()


@contextlib.contextmanager
def _serving(server):
    thread = threading.Thread(target=server.serve_forever, args=(0.005,))
    thread.start()
    try:
        yield f"127.0.0.1:{server.server_address[1]}"
    finally:
        server.shutdown()
        server.server_close()
        thread.join()


def tcp_server(behave):
    """Run `behave(socket)` on a thread for each connection."""
    accepted = []

    class Server(socketserver.ThreadingTCPServer):
        request_queue_size = 64

        def verify_request(self, request, client_address):
            accepted.append(request)
            return True

        def server_close(self):
            for request in accepted:
                with contextlib.suppress(OSError):
                    request.shutdown(socket.SHUT_RDWR)
            super().server_close()

        def finish_request(self, request, client_address):
            with contextlib.suppress(OSError):
                behave(request)

    return _serving(Server(("127.0.0.1", 0), None))


def stay_silent(connection):
    while connection.recv(65536):
        pass


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def send_endlessly(chunk, first=b""):
    def behave(connection):
        connection.sendall(first)
        for _ in range(1_000_000):
            connection.sendall(chunk * 1000)

    return behave


def http2(on_request):
    """Return the behaviour of an HTTP/2 server that calls `on_request(socket, session, stream_id)`."""

    def behave(connection):
        session = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        session.initiate_connection()
        connection.sendall(session.data_to_send())
        while data := connection.recv(65536):
            for event in session.receive_data(data):
                if isinstance(event, h2.events.StreamEnded):
                    on_request(connection, session, event.stream_id)
            connection.sendall(session.data_to_send())

    return behave


def web_server(status):
    headers = [(":status", str(status)), ("content-type", "text/html")]
    return http2(lambda connection, session, stream: session.send_headers(stream, headers, end_stream=True))


def behind_tls(behave, *, alpn=("h2",), mutual=False):
    """Wrap a behaviour in OpenSSL, which hangs up differently from grpcio's BoringSSL."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    CA.issue_cert("127.0.0.1").configure_cert(context)
    context.set_alpn_protocols(alpn)
    if mutual:
        context.verify_mode = ssl.CERT_REQUIRED
        CA.configure_trust(context)

    def secured(connection):
        with contextlib.suppress(ssl.SSLError), context.wrap_socket(connection.dup(), True) as tls:
            behave(tls)
        stay_silent(connection)  # a close with unread bytes would reset, and could overtake an alert

    return secured


def http1_server():
    class Handler(http.server.BaseHTTPRequestHandler):
        default_request_version = "HTTP/1.0"

        def log_message(self, *arguments):
            pass

        def finish(self):
            super().finish()
            with contextlib.suppress(OSError):
                stay_silent(self.connection)

    return _serving(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler))


def name_server(rcode=0, address=None, ttl=0):
    """A DNS server that answers every question with `rcode`, and for any name with `address`."""

    class Server(socketserver.UDPServer):
        def finish_request(self, request, client_address):
            response = dns.message.make_response(dns.message.from_wire(request[0]))
            response.set_rcode(rcode)
            if address and response.question[0].rdtype == dns.rdatatype.A:
                response.answer.append(
                    dns.rrset.from_text(response.question[0].name, ttl, "IN", "A", address)
                )
            request[1].sendto(response.to_wire(), client_address)

    return _serving(Server(("127.0.0.1", 0), None))


@contextlib.contextmanager
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


def server_credentials(name="127.0.0.1", *, mutual=False, issuer=CA, **dates):
    certificate = issuer.issue_cert(name, **dates)
    pair = (certificate.private_key_pem.bytes(), certificate.cert_chain_pems[0].bytes())
    return grpc.ssl_server_credentials([pair], CA.cert_pem.bytes() if mutual else None, mutual)


def _hang(request, context):
    ended = threading.Event()
    if context.add_callback(ended.set):
        ended.wait()
    return b""


@contextlib.contextmanager
def grpcio_server(options=None, credentials=None, add=lambda server: None, address="127.0.0.1:0"):
    """A plain grpcio server with `t.T/Echo`, `t.T/Hang`, and whatever `add(server)` gives it."""
    methods = {"Echo": lambda request, context: request, "Hang": _hang}
    handlers = {name: grpc.unary_unary_rpc_method_handler(method) for name, method in methods.items()}
    with ThreadPoolExecutor(16) as pool:
        server = grpc.server(
            pool,
            [grpc.method_handlers_generic_handler("t.T", handlers)],
            options=[*(options or {}).items(), ("grpc.so_reuseport", 0)],
        )
        add(server)
        port = (
            server.add_secure_port(address, credentials) if credentials else server.add_insecure_port(address)
        )
        server.start()
        try:
            yield address if address.startswith("unix:") else f"127.0.0.1:{port}"
        finally:
            server.stop(None).wait()


def standard_services(status="SERVING", *, listed=()):
    """Return an `add` for `grpcio_server`, with grpcio's own health and reflection (v1alpha only)."""

    def add(server):
        servicer = health.HealthServicer()
        servicer.set("", health_pb2.HealthCheckResponse.ServingStatus.Value(status))
        health_pb2_grpc.add_HealthServicer_to_server(servicer, server)
        reflection.enable_server_reflection([health.SERVICE_NAME, *listed], server)

    return add


@contextlib.contextmanager
def grpc_js_server(options):
    folder = Path(__file__).with_name("grpc_js")
    if not (shutil.which("node") and (folder / "node_modules").exists()):
        pytest.skip("needs Node.js, and: npm install --ignore-scripts --prefix tests/probe/grpc_js")
    command = ["node", folder / "server.js", json.dumps(options)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as node:
        yield f"127.0.0.1:{int(node.stdout.readline())}"
