"""Has matplotlib pass over fonts that are not installed, and draw Chinese, Japanese and Korean.

No setting does this: code and themes replace `font.family`, with names such as SimHei or Arial.
"""

from typing import Any
from unicodedata import east_asian_width

DEFAULT = "DejaVu Sans"
# It has one weight and one style, and asking for another would be warned of.
EAST_ASIAN = "WenQuanYi Micro Hei:weight=normal:style=normal"


def patch_font_manager(module: dict[str, Any]) -> None:
    """Takes the globals of `matplotlib.font_manager`."""
    manager, properties = module["FontManager"], module["FontProperties"]
    find_one, find_all = manager.findfont, getattr(manager, "_find_fonts_by_props", None)
    if find_all is None:  # Before 3.6, matplotlib draws a text in one font.
        return

    def is_installed(fonts: Any, family: str) -> bool:
        is_generic = family.lower() in module["font_family_aliases"]
        names = fonts._expand_aliases(family.lower()) if is_generic else [family]
        return not {font.name.lower() for font in fonts.ttflist}.isdisjoint(map(str.lower, names))

    def among_installed(fonts: Any, wanted: Any) -> Any:
        wanted = properties._from_any(wanted).copy()
        families = [family for family in wanted.get_family() if is_installed(fonts, family)]
        wanted.set_family(families or [DEFAULT])
        return wanted

    def findfont(fonts: Any, prop: Any, fontext: str = "ttf", *more: Any, **options: Any) -> Any:
        # Code that asks whether a font is there must still be told.
        if fontext == "ttf" and not more and options.get("fallback_to_default", True):
            prop = among_installed(fonts, prop)
        return find_one(fonts, prop, fontext, *more, **options)

    def find_with_fallback(fonts: Any, wanted: Any, fontext: str = "ttf", **options: Any) -> Any:
        if fontext != "ttf":
            return find_all(fonts, wanted, fontext, **options)
        found = find_all(fonts, among_installed(fonts, wanted), fontext, **options)
        return [*found, find_one(fonts, EAST_ASIAN)]

    manager.findfont, manager._find_fonts_by_props = findfont, find_with_fallback
    module["findfont"] = module["fontManager"].findfont


def patch_mathtext(module: dict[str, Any]) -> None:
    """A label with a formula in it is drawn by this module, which has its own fallbacks."""
    kind = module["UnicodeFonts"]
    get_glyph = kind._get_glyph

    def get_glyph_with_fallback(fonts: Any, name: str, group: str, sym: str, *more: Any) -> Any:
        if len(sym) == 1 and east_asian_width(sym) in "WFH":
            path = module["findfont"](EAST_ASIAN)
            for font in fonts._get_font("default"), module["get_font"](path):
                if font.get_char_index(ord(sym)):
                    return font, ord(sym), False
        return get_glyph(fonts, name, group, sym, *more)

    kind._get_glyph = get_glyph_with_fallback
