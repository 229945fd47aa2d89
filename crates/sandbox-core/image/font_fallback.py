"""Has matplotlib pass over fonts that are not installed, and draw Chinese, Japanese and Korean.

No setting does this: code and themes replace `font.family`, with names such as SimHei or Arial.
"""

from typing import Any

DEFAULT, EAST_ASIAN = "DejaVu Sans", "WenQuanYi Micro Hei"


def install(module: dict[str, Any]) -> None:
    """Takes the globals of `matplotlib.font_manager`."""
    manager, properties = module["FontManager"], module["FontProperties"]
    find = getattr(manager, "_find_fonts_by_props", None)
    if find is None:  # Before 3.6, matplotlib draws a text in one font.
        return

    def is_installed(fonts: Any, family: str) -> bool:
        is_generic = family.lower() in module["font_family_aliases"]
        names = fonts._expand_aliases(family.lower()) if is_generic else [family]
        return not {font.name.lower() for font in fonts.ttflist}.isdisjoint(map(str.lower, names))

    def find_with_fallback(fonts: Any, wanted: Any, fontext: str = "ttf", **options: Any) -> Any:
        if fontext != "ttf":
            return find(fonts, wanted, fontext, **options)
        wanted = properties._from_any(wanted).copy()
        families = [family for family in wanted.get_family() if is_installed(fonts, family)]
        wanted.set_family(families or [DEFAULT])
        # It has one weight and one style, and asking for another would be warned of.
        last = properties(family=[EAST_ASIAN], weight="normal", style="normal")
        return [*find(fonts, wanted, fontext, **options), fonts.findfont(last)]

    manager._find_fonts_by_props = find_with_fallback
