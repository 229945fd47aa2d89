"""A site whose certificate is from a private authority, and a proxy that leads to it alone.

It writes ca.pem in the working directory, prints both ports, and then each CONNECT that it gets.
"""

import contextlib
import http.server
import socket
import sys
import threading

from certificates import make_certificates


class Site(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", "8")
        self.end_headers()
        self.wfile.write(b"INTRANET")


def copy(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)


class Proxy(http.server.BaseHTTPRequestHandler):
    def do_CONNECT(self):
        print(self.path, self.headers["Proxy-Authorization"], flush=True)
        with socket.create_connection(site.server_address) as inner:
            self.send_response(200)
            self.end_headers()
            threading.Thread(target=copy, args=(inner, self.connection), daemon=True).start()
            copy(self.connection, inner)


tls = make_certificates()
site, proxy = (http.server.ThreadingHTTPServer(("127.0.0.1", 0), kind) for kind in (Site, Proxy))
site.socket = tls.wrap_socket(site.socket, server_side=True)
for server in (site, proxy):
    threading.Thread(target=server.serve_forever, daemon=True).start()
print(site.server_port, proxy.server_port, flush=True)
sys.stdin.read()
