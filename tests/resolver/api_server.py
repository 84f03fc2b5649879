"""A stand-in for the Kubernetes API server. checks/test_cluster.py has a real one."""

import contextlib
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import SimpleQueue
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit


def pod(host, zone=None, hints=(), **conditions):
    entry = {"addresses": [host], "conditions": conditions}
    entry |= {"zone": zone} if zone else {}
    return entry | ({"hints": {"forZones": [{"name": name} for name in hints]}} if hints else {})


def a_slice(name, *pods, ports=(("grpc", 1),), family="IPv4"):
    return {
        "metadata": {"name": name},
        "addressType": family,
        "endpoints": list(pods) or None,
        "ports": [{"name": name, "port": port, "protocol": "TCP"} for name, port in ports] or None,
    }


class Request(NamedTuple):
    path: str
    query: dict
    token: str


class ApiServer(ThreadingHTTPServer):
    def __init__(self, identity):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(identity.cert, identity.key)
        self.lock, self.running = threading.Lock(), threading.Event()
        self.slices, self.history, self.watches, self.requests = {}, [], [], []
        self.refusal = None
        self.running.set()
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()

    def finish_request(self, request, address):
        with contextlib.suppress(OSError), self.tls.wrap_socket(request, server_side=True) as secured:
            super().finish_request(secured, address)

    def put(self, data, kind="MODIFIED"):
        with self.lock:
            data = data | {"metadata": data["metadata"] | {"resourceVersion": str(len(self.history) + 1)}}
            self.slices[data["metadata"]["name"]] = data
            if kind == "DELETED":
                del self.slices[data["metadata"]["name"]]
            self.history.append(json.dumps({"type": kind, "object": data}).encode() + b"\n")
            self.send(self.history[-1])

    def send(self, line):
        """An empty line ends the watches."""
        for watch in self.watches:
            watch.put(line)

    def lists(self):
        return [request for request in self.requests if "watch" not in request.query]

    def close(self):
        self.running.set()
        self.shutdown()
        self.send(b"")
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url, server = urlsplit(self.path), self.server
        query = dict(parse_qsl(url.query))
        server.requests.append(Request(url.path, query, self.headers["Authorization"]))
        server.running.wait()
        self.close_connection = True
        if server.refusal:
            return self._answer(*server.refusal)
        lines = SimpleQueue()
        with server.lock:
            if "watch" not in query:
                version = {"resourceVersion": str(len(server.history))}
                listing = {"metadata": version, "items": list(server.slices.values())}
                return self._answer(200, json.dumps(listing).encode())
            for line in server.history[int(query["resourceVersion"]) :]:
                lines.put(line)
            server.watches.append(lines)
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        while line := lines.get():
            self.wfile.write(b"%x\r\n%s\r\n" % (len(line), line))
        return self.wfile.write(b"0\r\n\r\n")

    def _answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
