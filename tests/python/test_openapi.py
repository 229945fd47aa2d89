"""The OpenAPI document is true of the server."""

import re
import subprocess
import sys
from pathlib import Path


def test_schemathesis_finds_no_fault(serve, tmp_path):
    limits = ["--ceiling-timeout=5", "--timeout=5", "--max-workspaces=4", "--max-sessions=4"]
    served = serve("--reuse", "--images=python", *limits)
    workspace = served.send("POST", "/v1/workspaces", json={}).json()["id"]
    # Left to itself it never names a workspace that exists, and sees little but 404.
    (tmp_path / "schemathesis.toml").write_text(f"""
        [[operations]]
        include-path-regex = "^/v1/workspaces/.*/(exec|files|entries)"
        parameters = {{ "path.id" = "{workspace}" }}
    """)
    checks = "not_a_server_error,status_code_conformance,content_type_conformance"
    checks += ",response_headers_conformance,response_schema_conformance,ignored_auth"
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{served.url}/openapi.json"]
    command += ["--checks", checks, "--header", f"Authorization: Bearer {served.token}"]
    command += ["--max-examples=40", "--seed=1", "--request-timeout=120", "--no-color"]
    command += ["--suppress-health-check=all", "--phases=examples,coverage,fuzzing"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for route in ("/v1/run", "/v1/run/stream", "/v1/workspaces/{id}/exec"):
        assert served.metric("requests_total", route=route, code="200") > 0, route


def test_the_fields_of_a_run_are_those_of_the_document(served):
    schemas = served.send("GET", "/openapi.json").json()["components"]["schemas"]

    def fields(name):
        return set(schemas[name]["properties"])

    code = "import matplotlib.pyplot as p; p.plot([1]); open('made', 'w'); 1 / 0"
    run = served.run(code, image="data", fetch=True).json()
    judged = served.run("print(1)", tests=[{"expect": "2"}]).json()
    for name, value in {
        "RunResult": run,
        "Exception": run["exception"],
        "Figure": run["images"][0],
        "OutputFile": run["files"][0],
        "Judgement": judged,
        "TestResult": judged["tests"][0],
    }.items():
        assert set(value) == fields(name), name

    for name, reply in (
        ("Request", served.run("1", unheard_of=1)),
        ("Test", served.run("1", tests=[{"unheard_of": 1}])),
    ):
        listed = reply.json()["error"].partition("the fields are ")[2]
        assert set(re.split(", | and ", listed)) == fields(name), listed
