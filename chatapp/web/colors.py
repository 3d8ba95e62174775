"""Derives colors from the shop's accent, which older browsers cannot do in CSS."""

import colorsys

type Rgb = tuple[int, ...]

BLACK, WHITE = (0, 0, 0), (255, 255, 255)
DARK_BACKGROUND = (0x17, 0x19, 0x1C)
# Against the page's background. That leaves WCAG's 4.5 against our tinted cards.
MIN_LINK_CONTRAST = 6.5


def build_accent_css(accent: str) -> str:
    """Return the custom properties that chat.css expects from the server."""
    color = _parse_color(accent)
    light = _adjust_lightness(color, WHITE, step=-0.02)
    dark = _adjust_lightness(color, DARK_BACKGROUND, step=0.02)
    link = f"var(--light,#{bytes(light).hex()}) var(--dark,#{bytes(dark).hex()})"
    return f":root{{--accent:{accent};--on-accent:{get_text_color(accent)};--link:{link}}}"


def get_text_color(background: str) -> str:
    """Return black or white, whichever has more contrast with `background`."""
    color = _parse_color(background)
    return "#000" if _get_contrast(color, BLACK) > _get_contrast(color, WHITE) else "#fff"


def _adjust_lightness(color: Rgb, background: Rgb, step: float) -> Rgb:
    """Change the lightness by `step` until `color` has `MIN_LINK_CONTRAST` with `background`."""
    hue, lightness, saturation = colorsys.rgb_to_hls(*(channel / 255 for channel in color))
    while _get_contrast(color, background) < MIN_LINK_CONTRAST:
        lightness += step
        channels = colorsys.hls_to_rgb(hue, lightness, saturation)
        color = tuple(round(255 * channel) for channel in channels)
    return color


def _parse_color(text: str) -> Rgb:
    digits = text[1:] if len(text) == 7 else "".join(digit * 2 for digit in text[1:])
    return tuple(bytes.fromhex(digits))


def _get_contrast(first: Rgb, second: Rgb) -> float:
    darker, lighter = sorted([_get_luminance(first), _get_luminance(second)])
    return (lighter + 0.05) / (darker + 0.05)


def _get_luminance(color: Rgb) -> float:
    red, green, blue = (((channel / 255 + 0.055) / 1.055) ** 2.4 for channel in color)
    return float(0.2126 * red + 0.7152 * green + 0.0722 * blue)
