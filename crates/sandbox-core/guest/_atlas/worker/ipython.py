"""Stands in for `IPython.display` where IPython is not installed."""

from __future__ import annotations

import sys
from _io import BytesIO

from _atlas import plain
from _atlas.worker import preloaded
from _atlas.worker.figures import PNG

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# Each class, with the media type that a cell also shows it as.
MARKUP = {
    "Code": "text/plain",
    "FileLink": "text/plain",
    "HTML": "text/html",
    "JSON": "application/json",
    "Javascript": "application/javascript",
    "Latex": "text/latex",
    "Markdown": "text/markdown",
    "Math": "text/latex",
    "Pretty": "text/plain",
    "SVG": "image/svg+xml",
}
MODULES = ("IPython", "IPython.display", "IPython.core", "IPython.core.display")


class Markup:
    """Is shown as its source."""

    def __init__(self, data: object = "", **options: object) -> None:
        self.data = data

    def __repr__(self) -> str:
        return str(self.data)

    def _repr_mimebundle_(self, **options: object) -> dict[str, object]:
        names = (kind.__name__ for kind in type(self).__mro__)
        kind = next(filter(None, map(MARKUP.get, names)))
        is_encoded = kind == MARKUP["JSON"] and isinstance(self.data, str)
        return {kind: plain.parse(str(self.data).strip()) if is_encoded else self.data}


class Image:
    def __init__(
        self, data: bytes | str | None = None, filename: str | None = None, **options: object
    ) -> None:
        if not isinstance(data, bytes):
            with open(filename or data or "", "rb") as file:
                data = file.read()
        self.data = data

    def __repr__(self) -> str:
        return f"<Image of {len(self.data)} bytes>"

    def _repr_png_(self) -> bytes:
        if self.data.startswith(PNG):
            return self.data
        png, pillow = BytesIO(), __import__("PIL.Image").Image
        pillow.open(BytesIO(self.data)).convert("RGBA").save(png, format="png")
        return png.getvalue()


def offer(display: Callable[..., None]) -> None:
    def install() -> None:
        package, module = type(sys)("IPython"), type(sys)("IPython.display")
        markup = {name: type(name, (Markup,), {}) for name in MARKUP}
        vars(module).update(
            markup, display=display, Image=Image, clear_output=lambda *_, **__: None
        )
        # matplotlib asks for these of any IPython that has been imported.
        vars(package).update(display=module, get_ipython=lambda: None, version_info=(9, 0, 0))
        vars(package)["core"] = package
        sys.modules.update(zip(MODULES, (package, module, package, module), strict=True))

    preloaded.stand_ins.update(dict.fromkeys(MODULES, install))
