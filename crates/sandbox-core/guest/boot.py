"""The container's command line: reads the `_atlas` package from stdin, and runs it.

Every Python must be able to parse this much, so that an old one can say what is wrong.
"""

import sys

if sys.version_info < (3, 10):  # noqa: UP036
    sys.exit("atlas-unsupported: this is Python " + sys.version.split()[0])

import builtins
import marshal
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType

COMPILED = "/opt/atlas-sandbox/guest." + sys.implementation.cache_tag
GREETING = b"\0atlas-guest\0"
Spec = type(sys.__spec__)
# Our modules have a copy, so that nothing which the code does to `builtins` can reach them.
BUILTINS = dict(vars(builtins))


class Package:
    """Imports `_atlas` from memory, and lets go of each module's code once it has run."""

    def __init__(self, modules: "dict[str, CodeType | str]") -> None:
        self.modules = modules

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name not in self.modules:
            return None
        # Any module may be a package, so that we need not know which have others in them.
        return Spec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: object) -> None:
        scope = vars(module)
        scope["__builtins__"] = BUILTINS
        code = self.modules.pop(scope["__name__"])
        exec(compiled(scope["__name__"], code) if isinstance(code, str) else code, scope)


def pairs(data: bytes) -> "dict[str, str]":
    """Reads names and texts, with NUL between them."""
    parts = data.decode().split("\0")
    return dict(zip(parts[::2], parts[1::2], strict=True))


def compiled(name: str, source: str) -> "CodeType":
    return compile(source, "<" + name + ">", "exec", optimize=2)


def unpack(bundle: bytes) -> Package:
    # Compiling takes longer than the rest of start-up, so our own images do it at build time.
    try:
        with open(COMPILED, "rb") as file:
            built_from, modules = marshal.loads(file.read())
    except OSError:
        built_from = None
    return Package(modules if built_from == bundle else dict(pairs(bundle)))


def read(size: int) -> bytes:
    data = b""
    while len(data) < size:
        more = os.read(0, size - len(data))
        if not more:
            sys.exit(0)
        data += more
    return data


def precompile(path: str) -> None:
    with open(path, "rb") as file:
        bundle = file.read()
    modules = {name: compiled(name, source) for name, source in pairs(bundle).items()}
    with open(COMPILED, "wb") as file:
        marshal.dump((bundle, modules), file)


def restart_with(variables: bytes) -> None:
    """Python reads some variables only as it starts, and the engine must not be told them."""
    os.environ.update(pairs(variables))
    os.execv(sys.executable, sys.orig_argv)


def drop_stray_variables() -> None:
    """Some engines add variables. Python has acted on them, and /proc would go on showing them."""
    if kept := os.environ.get("ATLAS_KEPT_VARIABLES"):
        # The program may be a script that sets variables of its own, and then starts Python.
        program, *names = kept.split("=")
        variables = {name: os.environ[name] for name in names if name in os.environ}
        os.execvpe(program, [program, *sys.orig_argv[-2:]], variables)


def serve() -> None:
    drop_stray_variables()
    sys.path[:] = [entry for entry in sys.path if entry]
    # The host speaks first, since some engines lose what is written before a reader attaches.
    bundle = read(int.from_bytes(read(4), "big"))
    if bundle.startswith(b"\0"):
        restart_with(bundle[1:])
    # A site hook of the image may have printed. The host skips whatever precedes the greeting.
    os.write(1, GREETING)
    sys.meta_path.insert(0, unpack(bundle))  # type: ignore[arg-type]
    del bundle
    from _atlas import main

    main.main()


if len(sys.argv) > 1:
    precompile(sys.argv[1])
else:
    serve()
