"""A site whose certificate is from a private authority, and a proxy that leads to it alone.

It writes ca.pem in the working directory, prints both ports, and then each CONNECT that it gets.
"""

import contextlib
import http.server
import socket
import ssl
import subprocess
import sys
import threading

NEW = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"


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


for flags in [
    "-subj /CN=authority -keyout ca.key -out ca.pem",
    "-subj /CN=site -CA ca.pem -CAkey ca.key -keyout site.key -out site.pem"
    " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
]:
    subprocess.run(f"{NEW} {flags}".split(), check=True, capture_output=True)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("site.pem", "site.key")
site, proxy = (http.server.ThreadingHTTPServer(("127.0.0.1", 0), kind) for kind in (Site, Proxy))
site.socket = tls.wrap_socket(site.socket, server_side=True)
for server in (site, proxy):
    threading.Thread(target=server.serve_forever, daemon=True).start()
print(site.server_port, proxy.server_port, flush=True)
sys.stdin.read()
