"""A model's service on loopback, which says what a script has."""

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
def service(reply_to):
    class Model(BaseHTTPRequestHandler):
        def do_POST(self):
            reply = reply_to(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    with HTTPServer(("127.0.0.1", 0), Model) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{model.server_port}/v1"
        finally:
            model.shutdown()


@contextmanager
def scripted_model(calls):
    """Makes the calls, and says "Done.". Gives its URL, and what the tools have answered."""
    script = [*({"call_id": f"call{n}", **call} for n, call in enumerate(calls)), ANSWER]
    outputs = []

    def reply_to(request):
        sent = request["input"]
        outputs[:] = [it["output"] for it in sent if it.get("type", "").endswith("_output")]
        item = {"id": f"item{len(script)}", "status": "completed", **script.pop(0)}
        return {"id": f"reply{len(script)}", "object": "response", "output": [item]}

    with service(reply_to) as url:
        yield url, outputs


@contextmanager
def scripted_chat(texts):
    """For Chat Completions. Gives its URL, and the last message of each request."""
    heard = []

    def reply_to(request):
        message = {"role": "assistant", "content": texts[len(heard)]}
        heard.append(str(request["messages"][-1]))
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        return {"choices": [{"index": 0, "message": message}], "usage": usage}

    with service(reply_to) as url:
        yield url, heard
