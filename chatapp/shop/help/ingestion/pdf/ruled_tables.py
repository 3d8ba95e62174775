"""Finds the tables whose cells are enclosed by lines."""

import itertools
from collections import defaultdict
from collections.abc import Iterable

from chatapp.shop.help.ingestion.pdf.page import MAX_RULE_WIDTH, Box, Glyph, Table
from chatapp.shop.help.ingestion.pdf.text import build_fragments, is_right_to_left, render_fragments

MAX_RULES = 5000  # A page with more is a drawing, and grouping them takes quadratic time.


class Grid:
    """Connected ruling lines."""

    def __init__(self, rules: list[Box]) -> None:
        self._verticals = [rule for rule in rules if rule.right - rule.left <= MAX_RULE_WIDTH]
        self._horizontals = [rule for rule in rules if rule.right - rule.left > MAX_RULE_WIDTH]
        self.box = box = _enclose_boxes(rules)
        self._xs = _snap_coordinates(
            [box.left, box.right, *(rule.center_x for rule in self._verticals)]
        )
        self._ys = _snap_coordinates(
            [box.bottom, box.top, *(rule.center_y for rule in self._horizontals)]
        )

    def contains(self, glyph: Glyph) -> bool:
        box = self.box
        return box.left < glyph.center_x < box.right and box.bottom < glyph.center_y < box.top

    def build_table(self, glyphs: list[Glyph]) -> Table | None:
        """Return `glyphs` by cell, or None if the lines do not separate both rows and columns."""
        if len(self._xs) < 3 or len(self._ys) < 3:
            return None
        cells = self._map_cells()
        glyphs_by_cell = defaultdict(list)
        for glyph in glyphs:
            row = sum(y < glyph.bottom + glyph.size / 3 for y in self._ys[1:-1])
            column = sum(x < glyph.center_x for x in self._xs[1:-1])
            glyphs_by_cell[cells[row][column]].append(glyph)
        texts = {
            cell: render_fragments(build_fragments(cell_glyphs))
            for cell, cell_glyphs in glyphs_by_cell.items()
        }
        rows = [[texts.get(cell, "") for cell in row] for row in reversed(cells)]
        rows = [row for row in rows if any(row)]
        # With a line only under the header, or above a total, one grid row holds many table rows.
        has_unruled_rows = len(rows) <= 3 and any(
            "\n" in row[0] and sum("\n" in text for text in row) > 1 and _has_short_lines(row)
            for row in rows[1:]
        )
        if len(rows) < 2 or has_unruled_rows:
            return None
        indexes = [index for index in range(len(rows[0])) if any(row[index] for row in rows)]
        if is_right_to_left("".join(glyph.text for glyph in glyphs)):
            indexes.reverse()
        columns = [Box(self._xs[index] + 1, 0, self._xs[index + 1] - 1, 0) for index in indexes]
        table = Table(columns, [[row[index] for index in indexes] for row in rows])
        return table if len(columns) > 1 else None

    def _map_cells(self) -> list[list[tuple[int, int]]]:
        """Return the cell of each grid position, bottom row first. Merged positions share one."""
        cells: list[list[tuple[int, int]]] = []
        for row, (bottom, top) in enumerate(itertools.pairwise(self._ys)):
            y = (bottom + top) / 2
            verticals = [rule for rule in self._verticals if rule.bottom <= y <= rule.top]
            floors = [rule for rule in self._horizontals if _is_near(rule.center_y, bottom)]
            cells.append([])
            for column, (left, right) in enumerate(itertools.pairwise(self._xs)):
                x = (left + right) / 2
                if column and not any(_is_near(rule.center_x, left) for rule in verticals):
                    cells[row].append(cells[row][column - 1])
                elif row and not any(rule.left <= x <= rule.right for rule in floors):
                    cells[row].append(cells[row - 1][column])
                else:
                    cells[row].append((row, column))
        return cells


def _has_short_lines(row: list[str]) -> bool:
    return all(len(line.split()) <= 3 for text in row[1:] for line in text.splitlines())


def find_grids(rules: list[Box]) -> list[Grid]:
    groups: list[tuple[Box, list[Box]]] = []
    for rule in rules if len(rules) <= MAX_RULES else ():
        touching = [
            group
            for group in groups
            if _touches(rule, group[0]) and any(_touches(rule, box) for box in reversed(group[1]))
        ]
        groups = [group for group in groups if not any(group is other for other in touching)]
        members = [*(member for _, boxes in touching for member in boxes), rule]
        groups.append((_enclose_boxes([rule, *(box for box, _ in touching)]), members))
    return [Grid(members) for _, members in groups if len(members) > 1]


def _touches(first: Box, second: Box) -> bool:
    return (
        first.left - second.right <= MAX_RULE_WIDTH
        and second.left - first.right <= MAX_RULE_WIDTH
        and first.bottom - second.top <= MAX_RULE_WIDTH
        and second.bottom - first.top <= MAX_RULE_WIDTH
    )


def _is_near(coordinate: float, snapped: float) -> bool:
    return 0 <= coordinate - snapped <= 2 * MAX_RULE_WIDTH


def _snap_coordinates(coordinates: Iterable[float]) -> list[float]:
    """Return the lowest of each cluster of `coordinates`, so that a double border is one line."""
    snapped: list[float] = []
    for coordinate in sorted(coordinates):
        if not (snapped and _is_near(coordinate, snapped[-1])):
            snapped.append(coordinate)
    return snapped


def _enclose_boxes(boxes: list[Box]) -> Box:
    return Box(
        min(box.left for box in boxes),
        min(box.bottom for box in boxes),
        max(box.right for box in boxes),
        max(box.top for box in boxes),
    )
