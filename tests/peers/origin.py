"""Three sites on loopback for code to reach: one with HTTP, and two with HTTPS.

In the working directory it writes ca.pem, which the second and third have their certificates from,
clients.zip, which has requests and httpx, and a line of requests.jsonl for each request. It serves
that folder's files, and prints the three ports.
"""

import gzip
import hashlib
import http.server
import importlib.util
import json
import pathlib
import sys
import threading
import time
import urllib.parse
import zipfile

from certificates import make_certificates

CLIENTS = "requests urllib3 idna certifi charset_normalizer httpx httpcore h11"


class Site(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def reply(self, body=b"", status=200, reason=None, **headers):
        self.send_response(status, reason)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def do_PUT(self):
        self.reply(b"too large", 413, Connection="close")

    def do_POST(self):
        self.reply(hashlib.sha256(self.rfile.read(int(self.headers["Content-Length"]))).digest())

    def do_GET(self):
        seen = {"port": self.server.server_port, "path": self.path, "from": self.client_address[1]}
        seen |= {name.lower(): value for name, value in self.headers.items()}
        with open("requests.jsonl", "a") as log:
            log.write(json.dumps(seen) + "\n")
        path, _, query = self.path.partition("?")
        token = self.headers.get("Authorization", "")
        if path == "/hello":
            self.reply(b"hello")
        elif path == "/redirect":
            self.reply(status=302, Location=query)
        elif path == "/reflect":
            body = f"{token} {urllib.parse.quote(token)} {json.dumps(token)}".encode()
            packed = {"Content-Encoding": "gzip"} if "gzip" in seen["accept-encoding"] else {}
            self.reply(gzip.compress(body) if packed else body, 200, token, Seen=token, **packed)
        elif path == "/escape":
            self.reply(urllib.parse.quote(token, safe=" ").encode())
        elif path == "/drip":
            self.reply(**{"Content-Length": len(token)})
            for byte in token.encode():
                self.wfile.write(bytes([byte]))
                time.sleep(0.005)
        elif path == "/until-closed":
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nwhole")
            self.close_connection = True
        elif path == "/cut":
            self.reply(b"half", **{"Content-Length": 8})
            self.close_connection = True
        elif path == "/megabytes":
            self.reply(**{"Content-Length": int(query) << 20})
            for _ in range(int(query)):
                self.wfile.write(bytes(range(256)) * 4096)
        elif path.startswith("/private/") and not token:
            self.reply(status=401, **{"WWW-Authenticate": 'Basic realm="private"'})
        else:
            self.path = self.path.removeprefix("/private")
            super().do_GET()


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, *_):
        pass


with zipfile.ZipFile("clients.zip", "w") as clients:
    for package in CLIENTS.split():
        folder = pathlib.Path(importlib.util.find_spec(package).origin).parent
        for file in [*folder.rglob("*.py"), *folder.glob("*.pem")]:
            clients.write(file, file.relative_to(folder.parent))
tls = make_certificates()
servers = [Server(("127.0.0.1", 0), Site) for _ in range(3)]
for server in servers[1:]:
    server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
for server in servers:
    threading.Thread(target=server.serve_forever, daemon=True).start()
print(*(server.server_port for server in servers), flush=True)
sys.stdin.read()
