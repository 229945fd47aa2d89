"""A model's service on loopback, which makes the calls of a script and then says "Done."."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

ANSWER = {
    "type": "message",
    "role": "assistant",
    "content": [{"type": "output_text", "text": "Done.", "annotations": []}],
}


def function_call(name, **arguments):
    return {"type": "function_call", "name": name, "arguments": json.dumps(arguments)}


@contextmanager
def scripted_model(calls):
    """Gives its URL, and a list that holds what the tools have answered."""
    script = [*({"call_id": f"call{n}", **call} for n, call in enumerate(calls)), ANSWER]
    outputs = []

    class Model(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
            outputs[:] = [it["output"] for it in sent if it.get("type", "").endswith("_output")]
            item = {"id": f"item{len(script)}", "status": "completed", **script.pop(0)}
            reply = {"id": f"reply{len(script)}", "object": "response", "output": [item]}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    with HTTPServer(("127.0.0.1", 0), Model) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{model.server_port}/v1", outputs
        finally:
            model.shutdown()
