"""A small site on loopback for the other examples, with a login, an export and an API."""

import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET, _COOKIE = secrets.token_hex(8), f"session={secrets.token_hex(8)}"
_LOGIN = "<form method=post><input name=password type=password aria-label=Password></form>"
_ORDERS = """<h1>Orders</h1><form action=/export>
<input name=from type=date aria-label=From> <button>Export</button></form>"""


class _Portal(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        if self.rfile.read(int(self.headers["Content-Length"])).decode() == f"password={SECRET}":
            self.reply(_ORDERS, {"Set-Cookie": _COOKIE})
        else:
            self.reply(_LOGIN, {})

    def do_GET(self) -> None:
        path, _, day = self.path.partition("?from=")
        if path == "/api/me" and self.headers["Authorization"] == f"Bearer {SECRET}":
            self.reply("The API knows you", {})
        elif path == "/export" and self.headers["Cookie"] == _COOKIE:
            download = {"Content-Disposition": "attachment; filename=orders.csv"}
            self.reply(f"day,total\n{day},4.00\n", {"Content-Type": "text/csv"} | download)
        else:
            self.reply(_LOGIN, {})

    def reply(self, body: str, headers: dict[str, str]) -> None:
        self.send_response(200)
        for name, value in ({"Content-Type": "text/html"} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


def start() -> int:
    """Gives its port. It lasts as long as the process."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Portal)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port
