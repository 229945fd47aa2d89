"""Checks request bodies, a JSON list on stdin, against the types of OpenAI's own client."""

import json
import sys

from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
from pydantic import TypeAdapter

adapter = TypeAdapter(ResponseCreateParamsNonStreaming)


def walk(value):
    """Fields typed as iterables are checked only as they are read."""
    if isinstance(value, dict):
        return {key: walk(item) for key, item in value.items()}
    if hasattr(value, "__iter__") and not isinstance(value, str):
        return [walk(item) for item in value]
    return value


def is_valid(body):
    try:
        # Validation drops the fields that it does not know, so those show as a difference.
        return walk(adapter.validate_python(body)) == body
    except ValueError:
        return False


bodies = json.load(sys.stdin)
assert bodies
for body in bodies:
    assert is_valid(body), json.dumps(body)[:3000]
assert not is_valid({**bodies[0], "tools": [{"type": "function", "function": {"name": "nested"}}]})
assert not is_valid({**bodies[0], "made_up": 1})
