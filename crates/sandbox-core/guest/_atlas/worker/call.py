"""A test that calls a function. What that returns goes to the host as a Python literal.

The host compares it. A subclass counts as the built-in data that it holds, and none of its own
methods runs, so neither its `__eq__` nor its `__repr__` has a say.
"""

from __future__ import annotations

import sys
from _frozen_importlib import module_from_spec
from _frozen_importlib_external import spec_from_file_location

from _atlas import bounds
from _atlas.worker import mailbox, stack
from _atlas.worker.values import Unsendable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

SCALARS = {type(None), bool, int, float, complex, str, bytes}
FORMS: dict[Any, str] = {
    list: "[%s]",
    tuple: "(%s)",
    dict: "{%s}",
    set: "{%s}",
    frozenset: "frozenset({%s})",
}


def new_module(path: str) -> ModuleType:
    """The module that importing the program would make, so that a main guard does not run."""
    name = path.rpartition("/")[2].removesuffix(".py")
    module = sys.modules[name] = module_from_spec(spec_from_file_location(name, path))  # type: ignore[arg-type]
    vars(module)["__builtins__"] = vars(sys.modules["builtins"])
    return module


def run(module: ModuleType, call: str, arguments: list[object]) -> object:
    """`call` is names with dots between them, each of which may be followed by `()`."""
    target: Any = module
    for part in call.split("."):
        target = getattr(target, part.removesuffix("()"))
        if part.endswith("()"):
            target = stack.call(target)
    return stack.call(target, *arguments)


def send(value: object, mail: mailbox.Mailbox) -> None:
    if hasattr(sys, "set_int_max_str_digits"):
        sys.set_int_max_str_digits(0)
    try:
        text = literal(value, bounds.max_result_depth).encode()
        if len(text) > bounds.max_result_bytes:
            raise Unsendable("too_large", "")
        mail.put(mailbox.LITERAL, text)
    except Unsendable as error:
        mail.note("unsendable", assigned=True, why=error.args[0], name=error.args[1])


def literal(value: Any, depth_left: int) -> str:
    kind = type(value)
    if kind in SCALARS:
        return repr(value)
    base: Any = next((base for base in kind.__mro__ if base in FORMS or base in SCALARS), None)
    if base is None:
        # numpy has a `bool` of its own.
        is_own = kind.__module__ in ("builtins", "main")
        raise Unsendable("not_plain", ("" if is_own else f"{kind.__module__}.") + kind.__name__)
    if base in SCALARS:
        return str(base.__repr__(value))
    if not base.__len__(value):
        return repr(base())
    if not depth_left:
        raise Unsendable("too_deep", "")
    if base is dict:
        pairs = dict.items(value)
        parts = [f"{literal(k, depth_left - 1)}: {literal(v, depth_left - 1)}" for k, v in pairs]
    elif SCALARS.issuperset(map(type, base.__iter__(value))):
        parts = list(map(repr, base.__iter__(value)))
    else:
        parts = [literal(item, depth_left - 1) for item in base.__iter__(value)]
    if sum(map(len, parts)) > bounds.max_result_bytes:
        raise Unsendable("too_large", "")
    is_single = base is tuple and len(parts) == 1
    return FORMS[base] % (", ".join(parts) + "," * is_single)
