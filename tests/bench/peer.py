"""Runs one snippet with llm-sandbox for each line read: `new` container, or the `reused` one."""

import sys

from llm_sandbox import SandboxSession


def session():
    return SandboxSession(
        lang="python", image=sys.argv[1], skip_environment_setup=True, keep_template=True
    )


def answer(sandbox):
    print(sandbox.run("print(6 * 7)").stdout.strip(), flush=True)


with session() as kept:
    for line in sys.stdin:
        if "reused" in line:
            answer(kept)
            continue
        with session() as new:
            answer(new)
            # Closing is not timed, and would otherwise wait 10 s for the image's command to stop.
            new.container.kill()
        print("closed", flush=True)
    kept.container.kill()
