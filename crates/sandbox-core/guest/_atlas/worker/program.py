"""Compiles source text, so that its last expression is kept, and runs it."""

from __future__ import annotations

import _ast
import _warnings
import builtins
import sys
from sys import getrecursionlimit, setrecursionlimit

from _atlas.worker import imports, stack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from collections.abc import Iterator
    from types import CodeType, TracebackType
    from typing import Any

RESULT = "result"
MARKER = "__atlas_assigned__"
CO_COROUTINE = 0x80
AWAIT = _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
ONLY_TREE = _ast.PyCF_ONLY_AST | AWAIT
PLACE = ("lineno", "col_offset", "end_lineno", "end_col_offset")
# The constant that holds the place of a `Slot` until the program has been compiled.
SLOT = b"\0atlas-slot\0"
# Code with one of these could tell that its last line had a frame of its own, or needs one loop.
NOTICE_TWO_PARTS = ("await", "async", "frame", "settrace", "setprofile", "monitoring")
# The compiler's warnings on a last line would come before those on the rest.
MAY_WARN = ("\\", " is ")
FunctionType: Any = type(lambda: None)

_assignments = 0
_loop: AbstractEventLoop | None = None


class Slot:
    """Holds the last expression's value. A program has it as a constant, and so under no name."""

    value: object = None


class Program:
    def __init__(self, source: str | bytes, filename: str) -> None:
        self.source = source
        self.filename = filename
        self.slot = Slot()
        self.code: CodeType
        # A last line that was compiled apart, as an expression.
        self.last_line: CodeType | None = None
        self.statements: list[Any] | None = None

    def compile_as_is(self, allows_await: bool) -> None:
        flags = AWAIT if allows_await else 0
        self.code = stack.call(compile, self.source, self.filename, "exec", flags, True)

    def compile_for_answer(self, track: bool) -> None:
        """With `track`, assignments to the global `result` are counted."""
        track = track and RESULT in str(self.source)
        if track or not self._compile_last_line_apart(str(self.source)):
            self._compile_from_tree(track)

    def _compile_last_line_apart(self, source: str) -> bool:
        """Making a tree in Python doubles the time to compile, and most programs need none.

        If all before the last line compiles alone, that line is a statement of its own.
        """
        head, line_break, last = source.rstrip("\n").rpartition("\n")
        if last[:1].isspace() or any(word in source for word in NOTICE_TWO_PARTS):
            return False
        if any(word in last for word in MAY_WARN):
            return False
        placed = "\n" * head.count("\n") + line_break + last
        try:
            last_line = stack.call(compile, placed, self.filename, "eval", 0, True)
            self.code = stack.call(compile, head + line_break, self.filename, "exec", 0, True)
        except SyntaxError:
            return False
        self.last_line = last_line
        return True

    def _compile_from_tree(self, track: bool) -> None:
        tree = stack.call(compile, self.source, self.filename, "exec", ONLY_TREE, True)
        self.statements = tree.body[-2:]
        if tree.body and isinstance(last := tree.body[-1], _ast.Expr):
            where = {name: getattr(last, name) for name in PLACE}
            slot = _ast.Attribute(_ast.Constant(SLOT, **where), "value", _ast.Store(), **where)
            is_docstring = len(tree.body) == 1 and isinstance(last.value, _ast.Constant)
            tree.body[-1:] = [last] * is_docstring + [_ast.Assign([slot], last.value, **where)]
        if track:
            setattr(builtins, MARKER, _count_assignment)
            _mark(tree.body, True)
        # Python allows source text three times the nesting that it allows a tree.
        limit = getrecursionlimit()
        setrecursionlimit(min(3 * limit, 1 << 30))
        try:
            code: CodeType = compile(tree, self.filename, "exec", AWAIT, True)
        finally:
            setrecursionlimit(limit)
        constants = [self.slot if type(c) is bytes and c == SLOT else c for c in code.co_consts]
        self.code = code.replace(co_consts=tuple(constants))

    def parts(self) -> list[CodeType]:
        return [self.code, self.last_line] if self.last_line else [self.code]

    def run(self, scope: dict[str, Any]) -> None:
        coroutine = stack.call(FunctionType(self.code, scope))
        if self.code.co_flags & CO_COROUTINE:
            _await(coroutine)
        if self.last_line:
            self.slot.value = stack.call(FunctionType(self.last_line, scope))

    def is_in_last_statement(self, top: TracebackType) -> bool:
        """Whether the top level was there when an exception passed through it."""
        if self.last_line:
            return top.tb_frame.f_code is self.last_line
        statements = self.statements or parse_quietly(self.source, self.filename).body
        if len(statements) < 2:
            return True
        before, last = statements[-2:]
        if top.tb_lineno != before.end_lineno or last.lineno != before.end_lineno:
            return bool(top.tb_lineno > before.end_lineno)
        # Before 3.11 there are no columns, and so no telling.
        places = list(getattr(top.tb_frame.f_code, "co_positions", list)())
        return bool(places) and (places[top.tb_lasti // 2][2] or 0) >= last.col_offset


def parse_quietly(source: str | bytes, filename: str) -> Any:
    filters = getattr(sys.modules.get("warnings"), "filters", _warnings.filters)
    filters.insert(0, ("ignore", None, Warning, None, 0))
    try:
        return stack.call(compile, source, filename, "exec", ONLY_TREE, True)
    finally:
        del filters[0]


def _await(coroutine: Any) -> None:
    # One loop serves the whole program or session, since tasks and locks belong to their loop.
    global _loop
    with imports.WithoutScratch():
        import asyncio
    if _loop is None or _loop.is_closed():
        _loop = asyncio.new_event_loop()
    task = _loop.create_task(coroutine)
    try:
        stack.call(_loop.run_until_complete, task)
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
