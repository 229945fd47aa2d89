"""Many runs or submissions, with enough under way to keep the server's pool full."""

import itertools
import sys
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sized
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from ._client import Client, Options, Prepared
from ._errors import InputTooLargeError, InvalidRequestError
from ._options import JudgeOptions, RunOptions, given, over, present
from ._results import Judgement, RunResult

R = TypeVar("R", RunResult, Judgement)


@dataclass(frozen=True)
class Kind(Generic[R]):
    unit: str
    options: type
    prepare: Callable[[Client, dict[str, Any]], Awaitable[Prepared]]
    send: Callable[[Client, Prepared], Awaitable[R]]
    not_run: Callable[[Any, str], R]


RUNS = Kind(
    "run",
    RunOptions,
    lambda client, job: client.prepare_run(job.pop("code", None), job, None),
    Client.send_run,
    lambda status, error: RunResult(ok=False, status=status, error=error),
)
SUBMISSIONS = Kind(
    "submission",
    JudgeOptions,
    lambda client, job: client.prepare_submission(
        job.pop("code", None), job.pop("tests", None), job
    ),
    Client.send_submission,
    lambda status, error: Judgement(ok=False, verdict="no_verdict", status=status, error=error),
)


async def send_all(
    client: Client,
    kind: Kind[R],
    jobs: Iterable[object],
    options: Options,
    progress: bool | None,
    on_result: Callable[[int, R], object] | None,
) -> list[R]:
    # A dict or a DataFrame would give its keys.
    if isinstance(jobs, str) or hasattr(jobs, "keys"):
        raise TypeError(f"give a list with one item for each {kind.unit}")
    options, numbered = given(options, kind.options), enumerate(jobs)
    concurrency = (await client.info()).concurrency
    client = client.for_bulk()
    results: dict[int, R] = {}

    async def work(count: Callable[[bool], None]) -> None:
        for index, job in numbered:
            results[index] = result = await _send(client, kind, job, options)
            count(result.ok)
            if on_result:
                await client.link.waiter.settle(on_result(index, result))

    with _progress(progress, kind.unit, len(jobs) if isinstance(jobs, Sized) else None) as count:
        # Each turn has the next job waiting for it.
        await client.link.waiter.together([work(count) for _ in range(2 * concurrency)])
    return [results[index] for index in range(len(results))]


async def _send(client: Client, kind: Kind[R], job: object, options: Options) -> R:
    """One bad job must not cost the others. A server that can run nothing ends them all."""
    try:
        if not isinstance(job, str | Mapping):
            raise TypeError(f"it is a {type(job).__name__}; give a dict with `code`")
        fields = {"code": job} if isinstance(job, str) else present(job)
        prepared = await kind.prepare(client, over(options, fields))
    except (TypeError, ValueError, OSError, RecursionError) as error:
        return _refused(kind, error)
    try:
        return await kind.send(client, prepared)
    except InvalidRequestError as error:
        return _refused(kind, error)


def _refused(kind: Kind[R], error: Exception) -> R:
    status = "input_too_large" if isinstance(error, InputTooLargeError) else "invalid_request"
    return kind.not_run(status, str(error))


@contextmanager
def _progress(shown: bool | None, unit: str, total: int | None) -> Iterator[Callable[[bool], None]]:
    is_watched = "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())
    if not (is_watched if shown is None else shown):
        yield lambda _: None
        return
    from tqdm import tqdm

    not_ok = itertools.count(1)

    def count(is_ok: bool) -> None:
        if not is_ok:
            bar.set_postfix_str(f"{next(not_ok)} not ok", refresh=False)
        bar.update()

    with tqdm(total=total, unit=unit, postfix="0 not ok") as bar:
        yield count
