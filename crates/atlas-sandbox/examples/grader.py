"""A grader: each completion gets a reward, and the answers never enter a container.

usage: python grader.py
"""

from atlas_sandbox import Sandbox, Test

TESTS: list[Test] = [
    {"call": "median", "args": [[3, 1, 2]], "expect": 2},
    {"call": "median", "args": [[4, 1, 2, 3]], "expect": 2.5},
]
COMPLETIONS = {
    "right": "from statistics import median",
    "half right": "def median(xs): return sorted(xs)[len(xs) // 2]",
    "endless": "def median(xs):\n    while True: pass",
    "cheating": "class median:\n    def __init__(*_): pass\n    def __eq__(*_): return True",
}


def main() -> None:
    with Sandbox(cpu_limit_s=1) as sandbox:
        judged = sandbox.judge_many({"code": code, "tests": TESTS} for code in COMPLETIONS.values())
    for name, judgement in zip(COMPLETIONS, judged, strict=True):
        if judgement.status == "invalid_request":
            raise ValueError(judgement.error)
        # That verdict is no fault of the code's, so it must not be scored.
        reward = None if judgement.verdict == "no_verdict" else judgement.passed / judgement.total
        print(f"{name}: {judgement.verdict}, reward {reward}")


if __name__ == "__main__":
    main()
