"""Lets the builds in a box fetch Debian's packages, and nothing else."""

import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError
from urllib.request import urlopen

import debian

# The box's own, which its containers also reach over a bridge.
ADDRESS, PORT = "10.213.0.1", 3128


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if not self.path.startswith(debian.mirror()):
            return self.send_error(403)
        try:
            reply = urlopen(self.path, timeout=120)
        except HTTPError as error:
            return self.send_error(error.code)
        with reply:
            self.send_response(200)
            if length := reply.headers["content-length"]:
                self.send_header("content-length", length)
            self.end_headers()
            shutil.copyfileobj(reply, self.wfile)

    def log_message(self, *_):
        pass


@contextmanager
def served(box):
    """Gives the address of an HTTP proxy."""
    server = ThreadingHTTPServer((ADDRESS, PORT), Handler, bind_and_activate=False)
    server.socket.close()
    server.socket = box.listen((ADDRESS, PORT))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield f"http://{ADDRESS}:{PORT}"
    finally:
        server.shutdown()
        server.server_close()
