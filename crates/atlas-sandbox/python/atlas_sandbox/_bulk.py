"""Many runs or submissions, with enough under way to keep the server's pool full."""

import asyncio
import itertools
import sys
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sized
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from ._client import Client, Options, Prepared
from ._errors import InputTooLargeError, InvalidRequestError
from ._options import JudgeOptions, RunOptions, given, over, present
from ._results import Judgement, RunResult
from ._waiting import Blocking, Stop, finish, in_thread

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


class Bulk(Generic[R]):
    def __init__(
        self,
        kind: Kind[R],
        jobs: Iterable[object],
        options: Options,
        progress: bool | None,
        on_result: Callable[[int, R], object] | None,
    ) -> None:
        # A dict or a DataFrame would give its keys.
        if isinstance(jobs, str) or hasattr(jobs, "keys"):
            raise TypeError(f"give a list with one item for each {kind.unit}")
        self._kind: Kind[R] = kind
        self._on_result: Callable[[int, R], object] | None = on_result
        self._results: dict[int, R] = {}
        self._jobs, self._options = enumerate(jobs), given(options, kind.options)
        self._total = len(jobs) if isinstance(jobs, Sized) else None
        is_watched = "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())
        self._shows_progress = is_watched if progress is None else progress

    def in_threads(self, client: Client) -> list[R]:
        """The jobs are read, and results are told of, in the calling thread."""
        width, stop = finish(_width(client)), Stop()
        client = client.for_bulk(Blocking(stop))
        under_way: dict[Future[R], int] = {}
        with self._recording() as record:
            try:
                while True:
                    for index, job in itertools.islice(self._jobs, width - len(under_way)):
                        under_way[in_thread(self._send(client, job))] = index
                    if not under_way:
                        return self._in_order()
                    for done in wait(under_way, return_when=FIRST_COMPLETED).done:
                        finish(Blocking().settle(record(under_way.pop(done), done.result())))
            finally:
                stop.signal()

    async def in_tasks(self, client: Client) -> list[R]:
        width = await _width(client)
        client = client.for_bulk(client.link.waiter)

        async def work(record: Callable[[int, R], object]) -> None:
            for index, job in self._jobs:
                await client.link.waiter.settle(record(index, await self._send(client, job)))

        with self._recording() as record:
            tasks = [asyncio.create_task(work(record)) for _ in range(width)]
            try:
                await asyncio.gather(*tasks)
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
        return self._in_order()

    async def _send(self, client: Client, job: object) -> R:
        """One bad job must not cost the others. A server that can run nothing ends them all."""
        try:
            if not isinstance(job, str | Mapping):
                raise TypeError(f"it is a {type(job).__name__}; give a dict with `code`")
            fields = {"code": job} if isinstance(job, str) else present(job)
            prepared = await self._kind.prepare(client, over(self._options, fields))
        except (TypeError, ValueError, OSError, RecursionError) as error:
            return self._refused(error)
        try:
            return await self._kind.send(client, prepared)
        except InvalidRequestError as error:
            return self._refused(error)

    def _refused(self, error: Exception) -> R:
        status = "input_too_large" if isinstance(error, InputTooLargeError) else "invalid_request"
        return self._kind.not_run(status, str(error))

    @contextmanager
    def _recording(self) -> Iterator[Callable[[int, R], object]]:
        bar = None
        if self._shows_progress:
            from tqdm import tqdm

            bar = tqdm(total=self._total, unit=self._kind.unit, postfix="0 not ok")
        not_ok = itertools.count(1)

        def record(index: int, result: R) -> object:
            self._results[index] = result
            if bar is not None:
                if not result.ok:
                    bar.set_postfix_str(f"{next(not_ok)} not ok", refresh=False)
                bar.update()
            return self._on_result(index, result) if self._on_result else None

        try:
            yield record
        finally:
            if bar is not None:
                bar.close()

    def _in_order(self) -> list[R]:
        return [self._results[index] for index in range(len(self._results))]


async def _width(client: Client) -> int:
    """Each turn has the next job waiting for it."""
    return 2 * (await client.info()).concurrency
