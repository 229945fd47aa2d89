"""Sends a file of cases through `batch`, and fails if any result is not the one expected.

usage: check.py CASES.jsonl BINARY [FLAG ...]

A case is a line for `batch`, plus `expect`: a Python expression over the fields of its result.
`input_expr` is an expression for an input that is too large to write out.
"""

import json
import subprocess
import sys
from pathlib import Path

path, binary, *flags = sys.argv[1:]
cases = [json.loads(line) for line in Path(path).read_bytes().splitlines()]
expectations = [case.pop("expect") for case in cases]
for case in cases:
    if expression := case.pop("input_expr", None):
        case["input"] = eval(expression)

requests = "\n".join(map(json.dumps, cases)).encode()
replies = subprocess.check_output([binary, "batch", *flags], input=requests).splitlines()

failures = []
for case, expectation, line in zip(cases, expectations, replies, strict=True):
    # NaN and Infinity are not JSON, and `int` refuses them.
    reply = json.loads(line, parse_constant=int)
    try:
        assert reply["id"] == case["id"]
        assert eval(expectation, reply)
    except Exception as error:
        failures.append(f"{case['id']}: {expectation}\n  {error!r} for {line[:1500].decode()}")
sys.exit("\n".join(failures) or (0 if cases else "there are no cases"))
