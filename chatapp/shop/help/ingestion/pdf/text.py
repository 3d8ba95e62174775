"""Groups glyphs into fragments of a line, and converts those to HTML in reading order."""

import itertools
import re
import statistics
import unicodedata
from html import escape

from msgspec.structs import replace

from chatapp.shop.help.ingestion.pdf.page import Box, Glyph

# Fonts share one glyph between a radical and its ideograph, and PDF writers may name the radical.
# NFKC maps the Kangxi Radicals block. These are in CJK Radicals Supplement, which it does not map.
_IDEOGRAPHS_BY_RADICAL = str.maketrans(
    "⺁⺇⺊⺎⺏⺐⺒⺓⺛⺜⺝⺞⺠⺫⺯⺶⺽⻁⻃⻄⻅⻆⻇⻈⻉⻊⻋⻐⻑⻒⻓⻔⻗⻘⻙⻚⻛⻜⻝⻡⻢⻣⻤⻥⻦⻧⻨⻩⻪⻫⻬⻭⻮⻯⻰⻱⻲⻳",
    "厂几卜兀尣尢巳幺旡日月歺民目糹羊臼虎覀西见角角讠贝足车钅長镸长门雨青韦页风飞食首马骨鬼鱼鸟卤麦黄黾斉齐歯齿竜龙龜亀龟",
)
# Radicals, ligatures, and Hebrew and Arabic presentation forms.
_PRESENTATION_FORMS = re.compile("[\u2e80-\u2fdf\ufb00-\ufdff\ufe70-\ufefc]+")
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_CJK = "[\u2e80-\u9fff\uff00-\uffef]"
_LIST_MARKER = re.compile(r"[•◦▪■●○·*–-]|\(?(\d{1,2}(\.\d+)*|[a-z]|[ivx]+)[.)]")
# Over bidi classes, one letter each: Latin text with its numbers, or a number with its signs.
_LEFT_TO_RIGHT_RUN = re.compile(r"(?:T*D(?:S?D)*T*)?L(?:[^R]*L)?(?:[ S]?D)*|T*D(?:S?D)*T*")
_CLASS_LETTERS = frozendict(L="L", R="R", AL="R", EN="D", AN="D", ET="T", CS="S", ES="S", WS=" ")
_WORD_GAP = 0.2  # In font sizes, as are the other gaps.
_COLUMN_GAP = 1.2


class Fragment(Box):
    """Adjacent glyphs on one line: a line of a paragraph, or of a table cell."""

    glyphs: list[Glyph]
    size: float

    @property
    def text(self) -> str:
        return "".join(glyph.text for glyph in self.glyphs)


def is_right_to_left(text: str) -> bool:
    """Return whether over a third of the letters in `text` are of a right-to-left script."""
    return len(_RIGHT_TO_LEFT.findall(text)) * 3 > sum(map(str.isalpha, text))


def build_fragments(glyphs: list[Glyph]) -> list[Fragment]:
    """Split `glyphs`, which are in content order, at line ends and at gaps between columns."""
    # Where words are separated by space characters, any gap without one separates cells.
    space_count = sum(glyph.space_x is not None for glyph in glyphs)
    has_spaces = space_count * 10 > sum(glyph.follows_gap for glyph in glyphs)
    fragments: list[Fragment] = []
    for line in _split_lines(glyphs):
        is_reordered = _RIGHT_TO_LEFT.search("".join(glyph.text for glyph in line))
        if is_reordered:
            line = _sort_visually(line)
        else:
            _remove_letter_spacing(line)
        first_index = len(fragments)
        for glyph in line:
            last = fragments[-1] if len(fragments) > first_index else None
            max_gap = _WORD_GAP if has_spaces else _COLUMN_GAP * 0.6
            if glyph.space_x is not None:
                max_gap = _COLUMN_GAP
            elif is_reordered:  # PDFium drops some of the spaces in such a line.
                max_gap = max(max_gap, 0.5)
            if last and _is_adjacent(last, glyph, max_gap):
                last.glyphs.append(glyph)
                last.left, last.right = min(last.left, glyph.left), max(last.right, glyph.right)
                if glyph.size > last.size:
                    last.bottom, last.top, last.size = glyph.bottom, glyph.top, glyph.size
            else:
                box = glyph.left, glyph.bottom, glyph.right, glyph.top
                fragments.append(Fragment(*box, [glyph], glyph.size))
        if is_reordered and is_right_to_left("".join(glyph.text for glyph in line)):
            fragments[first_index:] = reversed(fragments[first_index:])
    return fragments


def split_fragment(fragment: Fragment, columns: list[Box]) -> list[Fragment] | None:
    """Split `fragment` between `columns`, at gaps that have no space character.

    Return None unless each part overlaps exactly one column.
    """
    words: list[list[Glyph]] = []
    for glyph in fragment.glyphs:
        if not words or (glyph.follows_gap and glyph.space_x is None):
            words.append([])
        words[-1].append(glyph)
    glyphs_by_column: dict[int, list[Glyph]] = {}
    for word in words:
        match [box for box in columns if any(map(box.overlaps_horizontally, word))]:
            case [column]:
                glyphs_by_column.setdefault(id(column), []).extend(word)
            case _:
                return None
    return [
        replace(fragment, left=glyphs[0].left, right=glyphs[-1].right, glyphs=glyphs)
        for glyphs in glyphs_by_column.values()
    ]


def _remove_letter_spacing(line: list[Glyph]) -> None:
    """Unset the spaces that PDFium inferred between the letters of a letter-spaced `line`."""
    letters = [glyph for glyph in line if glyph.text.isalpha()]
    if len(letters) < 5 or sum(glyph.follows_gap for glyph in letters) < 0.7 * len(letters):
        return
    pairs = list(itertools.pairwise(line))
    spacing = statistics.median(glyph.left - previous.right for previous, glyph in pairs)
    for previous, glyph in pairs if spacing < 0.5 * line[0].size else ():
        if glyph.space_x is None and glyph.left - previous.right < spacing + 0.15 * glyph.size:
            glyph.follows_gap = False


def _is_adjacent(fragment: Fragment, glyph: Glyph, max_gap: float) -> bool:
    gap = max(glyph.left - fragment.right, fragment.left - glyph.right)
    if gap <= max_gap * fragment.size or (gap < 0.5 * fragment.size and not glyph.follows_gap):
        return True
    return gap < 3 * fragment.size and bool(_LIST_MARKER.fullmatch(fragment.text))


def _split_lines(glyphs: list[Glyph]) -> list[list[Glyph]]:
    lines: list[list[Glyph]] = []
    for glyph in glyphs:
        if lines and _continues_line(lines[-1], glyph):
            lines[-1].append(glyph)
        else:
            lines.append([glyph])
    return lines


def _continues_line(line: list[Glyph], glyph: Glyph) -> bool:
    last = line[-2] if len(line) > 1 and unicodedata.combining(line[-1].text) else line[-1]
    drop = last.bottom - glyph.bottom
    if abs(drop) < 0.3 * last.size or unicodedata.combining(glyph.text):
        return True
    is_touching = abs(glyph.left - last.right) < 0.1 * last.size
    if is_touching or abs(glyph.size - last.size) > 0.1 * last.size:  # A superscript or subscript.
        return abs(drop) < 0.7 * max(glyph.size, last.size)
    is_below = 0 < drop < 1.2 * last.size and abs(glyph.left - line[0].left) < 0.1 * last.size
    return is_below and last.overlaps_horizontally(glyph) and bool(re.match(_CJK, glyph.text))


def _sort_visually(line: list[Glyph]) -> list[Glyph]:
    """Sort `line` from left to right, since PDFium's order for bidirectional text is unreliable."""
    clusters: list[Glyph] = []
    marks = []
    for glyph in line:
        if unicodedata.combining(glyph.text):
            marks.append(glyph)
        elif clusters and (glyph.left, glyph.right) == (clusters[-1].left, clusters[-1].right):
            clusters[-1].text += glyph.text  # The letters of a ligature share one box.
        else:
            clusters.append(glyph)
    for mark in sorted(marks, key=lambda mark: -mark.right) if clusters else ():
        # A mark is over its letter, or else PDFium gave it the left part of that letter's box.
        candidates = [glyph for glyph in clusters if glyph.right > mark.center_x] or clusters
        base = min(candidates, key=lambda glyph: glyph.right)
        base.text += mark.text
        base.left = min(base.left, mark.left)
    space_xs = [glyph.space_x for glyph in line if glyph.space_x is not None]
    clusters.sort(key=lambda glyph: glyph.center_x)
    for previous, glyph in itertools.pairwise(clusters):
        glyph.follows_gap = glyph.left - previous.right > _WORD_GAP * glyph.size
        # PDFium may report a space at the origin of the glyph beside it.
        start, end = previous.left - 0.1, glyph.left + 0.1
        glyph.space_x = next((x for x in space_xs if start <= x <= end), None)
    return clusters


def render_fragments(fragments: list[Fragment]) -> str:
    """Return the HTML of `fragments`, with a line feed between lines and two between paragraphs."""
    parts = [_render_fragment(fragment) for fragment in fragments[:1]]
    for previous, fragment in itertools.pairwise(fragments):
        drop = abs(previous.bottom - fragment.bottom) / (fragment.size or 1)
        is_vertical = previous.glyphs[-1].top < previous.center_y - previous.size / 2
        parts.append(" " if drop < 0.5 and not is_vertical else "\n" if drop < 1.7 else "\n\n")
        parts.append(_render_fragment(fragment))
    text = "".join(parts).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    text = _PRESENTATION_FORMS.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
    text = text.translate(_IDEOGRAPHS_BY_RADICAL)
    return re.sub(rf"(?<=[^\W\d])-\n(?=[a-zß-ÿ])|(?<={_CJK})\n(?={_CJK})", "", text)


def _render_fragment(fragment: Fragment) -> str:
    tokens: list[tuple[str, str]] = []  # (text, the tag that encloses it)
    for glyph in fragment.glyphs:
        if tokens and glyph.follows_gap:
            tokens.append((" ", ""))
        rise = glyph.bottom - fragment.bottom
        is_shifted = 0.1 * fragment.size < abs(rise) < 0.7 * fragment.size
        tokens.append((glyph.text, ("sup" if rise > 0 else "sub") if is_shifted else ""))
    if _RIGHT_TO_LEFT.search(fragment.text):
        tokens = _order_logically(tokens, is_right_to_left(fragment.text))
    parts = []
    for tag, group in itertools.groupby(tokens, key=lambda token: token[1]):
        text = escape("".join(text for text, _ in group))
        parts.append(f"<{tag}>{text}</{tag}>" if tag else text)
    markup = "".join(parts)
    return _orient_brackets(markup) if _RIGHT_TO_LEFT.search(markup) else markup


def _order_logically(tokens: list[tuple[str, str]], is_reversed: bool) -> list[tuple[str, str]]:
    """Invert the bidirectional algorithm for `tokens`, which are in left-to-right order."""
    bidi_classes = [unicodedata.bidirectional(text[0]) for text, _ in tokens]
    if "AL" in bidi_classes:  # After Arabic letters, signs and hyphens do not join a number.
        bidi_classes = ["ON" if name in ("ET", "ES") else name for name in bidi_classes]
    letters = "".join(_CLASS_LETTERS.get(name, "N") for name in bidi_classes)
    ordered = tokens.copy()
    spans = (
        [(0, len(tokens))] if is_reversed else [m.span() for m in re.finditer("R[^L]*R", letters)]
    )
    for start, end in spans:
        for run in _LEFT_TO_RIGHT_RUN.finditer(letters, start, end):
            ordered[run.start() : run.end()] = reversed(ordered[run.start() : run.end()])
        ordered[start:end] = reversed(ordered[start:end])
    return ordered


def _orient_brackets(text: str) -> str:
    """Orient parentheses by their position, since only some PDF writers store them mirrored."""
    text = re.sub(r"(?<!\S)\)(?=\w)", "(", text)
    return re.sub(r"(?<=\S)\((?!\w)", ")", text)
