"""Compiles and runs source text, keeping the last statement apart from the rest."""

from __future__ import annotations

import _ast
import builtins
import sys

from _atlas.worker import imports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from collections.abc import Iterator
    from types import CodeType
    from typing import Any

RESULT = "result"
MARKER = "__atlas_assigned__"
CO_COROUTINE = 0x80
CO_FUTURE_ANNOTATIONS = 0x1000000
AWAIT = _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT

_assignments = 0
_loop: AbstractEventLoop | None = None


class Program:
    def __init__(self, source: str, filename: str, track: bool) -> None:
        self.reached_last = False
        # Python allows source text three times the nesting that it allows a tree.
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(min(3 * limit, 1 << 30))
        try:
            self._compile(source, filename, track)
        finally:
            sys.setrecursionlimit(limit)

    def _compile(self, source: str, filename: str, track: bool) -> None:
        tree: Any = compile(source, filename, "exec", _ast.PyCF_ONLY_AST | AWAIT, True)
        last = [tree.body.pop()] if tree.body else []
        if track and RESULT in source:
            setattr(builtins, MARKER, _count_assignment)
            _mark(tree.body, True)
            _mark(last, True)
        self.head: CodeType = compile(tree, filename, "exec", AWAIT, True)
        flags = AWAIT | self.head.co_flags & CO_FUTURE_ANNOTATIONS
        if last and isinstance(last[0], _ast.Expr):
            self.last = compile(_ast.Expression(last[0].value), filename, "eval", flags, True)
        else:
            self.last = compile(_ast.Module(last, []), filename, "exec", flags, True)

    def run(self, scope: dict[str, Any]) -> object:
        """Returns the value of the last statement, if that is an expression."""
        value = None
        for code in (self.head, self.last):
            self.reached_last = code is self.last
            value = eval(code, scope)
            if code.co_flags & CO_COROUTINE:
                value = _await(value)
        return value


def _await(coroutine: Any) -> object:
    # One loop serves the whole program or session, since tasks and locks belong to their loop.
    global _loop
    with imports.WithoutScratch():
        import asyncio
    if _loop is None or _loop.is_closed():
        _loop = asyncio.new_event_loop()
    task = _loop.create_task(coroutine)
    try:
        return _loop.run_until_complete(task)
    finally:
        if task.done() and not task.cancelled():
            task.exception()
        task.cancel()


def close_loop() -> None:
    """Cancels the tasks that are left, as `asyncio.run` does."""
    if _loop is None or _loop.is_closed():
        return
    import asyncio

    if tasks := asyncio.all_tasks(_loop):
        for task in tasks:
            task.cancel()
        _loop.run_until_complete(asyncio.wait(tasks))
    _loop.close()


def assignments() -> int:
    """How often the global `result` has been assigned, in programs that track it.

    Comparing values cannot tell: `result = 6` in two steps running binds the same object.
    """
    return _assignments


def _count_assignment() -> None:
    global _assignments
    _assignments += 1


def _mark(body: list[Any], is_global: bool) -> None:
    """Puts a call to the counter after each statement that binds the global `result`."""
    for index in reversed(range(len(body))):
        node = body[index]
        if isinstance(node, _ast.FunctionDef | _ast.AsyncFunctionDef | _ast.ClassDef):
            declared = (n for n in _walk(node.body) if isinstance(n, _ast.Global))
            _mark(node.body, any(RESULT in n.names for n in declared))
            continue
        for part in [node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())]:
            for name in ("body", "orelse", "finalbody"):
                _mark(getattr(part, name, []), is_global)
        targets = [*getattr(node, "targets", ()), getattr(node, "target", None)]
        targets += [item.optional_vars for item in getattr(node, "items", ())]
        if isinstance(node, _ast.AnnAssign) and node.value is None:
            continue
        if is_global and any(map(_binds_result, _walk(targets))):
            where: Any = {"lineno": node.lineno, "col_offset": 0}
            call = _ast.Call(_ast.Name(MARKER, _ast.Load(), **where), [], [], **where)
            place, at = (node.body, 0) if hasattr(node, "body") else (body, index + 1)
            place.insert(at, _ast.Expr(call, **where))


def _binds_result(node: object) -> bool:
    return isinstance(node, _ast.Name) and node.id == RESULT and isinstance(node.ctx, _ast.Store)


def _walk(nodes: list[Any]) -> Iterator[Any]:
    """Yields the nodes of one scope."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            pending += node
        elif isinstance(node, _ast.AST):
            yield node
            if not isinstance(node, _ast.FunctionDef | _ast.AsyncFunctionDef | _ast.ClassDef):
                pending += vars(node).values()
