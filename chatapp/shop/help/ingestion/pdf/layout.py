"""Divides a page into text and tables. A table without lines is found by its alignment."""

import copy
import itertools
import re
import statistics
from collections.abc import Iterator

from chatapp.shop.help.ingestion.pdf.page import Box, Glyph, Table
from chatapp.shop.help.ingestion.pdf.ruled_tables import find_grids
from chatapp.shop.help.ingestion.pdf.text import (
    Fragment,
    build_fragments,
    is_right_to_left,
    render_fragments,
    split_fragment,
)

type Block = str | Table
type Row = list[Fragment]  # Fragments side by side, including all lines of a wrapped cell.

_NUMBER = re.compile(r"\D{0,3}\d[\d.,–-]*\D{0,3}")
_MAX_VALUE_LENGTH = 20  # Columns of longer lines are prose.


def build_blocks(glyphs: list[Glyph], rules: list[Box]) -> Iterator[Block]:
    """Yield the HTML text and the tables of a page, in content order."""
    tables: list[Table] = []
    table_indexes: dict[int, int] = {}  # By the `id` of a glyph.
    for grid in find_grids(rules):
        enclosed = [g for g in glyphs if grid.contains(g) and id(g) not in table_indexes]
        if table := grid.build_table([copy.copy(glyph) for glyph in enclosed]):
            table_indexes |= dict.fromkeys(map(id, enclosed), len(tables))
            tables.append(table)
    pending_tables = dict(enumerate(tables))
    for index, group in itertools.groupby(glyphs, key=lambda glyph: table_indexes.get(id(glyph))):
        if index is None:
            yield from _build_unruled_blocks(build_fragments(list(group)))
        elif index in pending_tables:
            yield pending_tables.pop(index)


def _build_unruled_blocks(fragments: list[Fragment]) -> Iterator[Block]:
    prose: list[Fragment] = []
    for rows in _group_table_rows(_split_narrow_gaps(_build_rows(fragments))):
        members = [fragment for row in rows for fragment in row]
        if len(rows) == 1 and _has_short_values(members):  # It may be written column by column.
            rows = _build_rows(sorted(members, key=lambda fragment: -fragment.bottom))
        if len(rows) < 2 or not _has_aligned_columns(rows):
            prose += members
            continue
        if prose:
            yield render_fragments(prose)
            prose = []
        yield _build_table(rows)
    if prose:
        yield render_fragments(prose)


def _has_aligned_columns(rows: list[Row]) -> bool:
    """Return False for lines of prose with wide spaces, whose gaps do not line up."""
    cells_by_row = [_split_cells(row) for row in rows]
    fullest = max(cells_by_row, key=len)
    body = rows[1:] if sum(map(len, rows)) > 6 else rows  # A heading may span columns.
    misaligned_count = sum(
        any(sum(_overlaps_cell(line, cell) for cell in fullest) > 1 for line in row) for row in body
    )
    return misaligned_count < len(body) / 2


def _has_short_values(fragments: list[Fragment]) -> bool:
    cells = _split_cells(fragments)
    lengths = (statistics.median(len(line.glyphs) for line in cell) for cell in cells)
    return sum(len(cell) > 1 for cell in cells) > 1 and max(lengths) <= _MAX_VALUE_LENGTH


def _build_rows(fragments: list[Fragment]) -> list[Row]:
    """Group `fragments` into rows. One that is beside earlier lines joins those into its row."""
    rows: list[Row] = []
    for fragment in fragments:
        start = len(rows)
        while start and min(other.bottom for other in rows[start - 1]) < fragment.top:
            start -= 1
        earlier = [other for row in rows[start:] for other in row]
        is_beside = any(fragment.bottom < other.top + 2 * other.size for other in earlier)
        is_above = any(
            other.overlaps_horizontally(fragment) and other.bottom < fragment.bottom
            for other in earlier
        )
        if is_beside and not is_above:
            rows[start:] = [[*earlier, fragment]]
        else:
            rows.append([fragment])
    return rows


def _split_narrow_gaps(rows: list[Row]) -> list[Row]:
    """Split a row whose cells are as close as words, if it matches the columns of a row nearby."""
    cells_by_row = [_split_cells(row) for row in rows]
    for index, row in enumerate(rows):
        fullest = max(cells_by_row[max(index - 3, 0) : index + 4], key=len)
        if len(fullest) > len(row):
            columns: list[Box] = [max(cell, key=lambda line: len(line.glyphs)) for cell in fullest]
            splits = [split_fragment(fragment, columns) for fragment in row]
            parts = [part for split in splits for part in split or ()]
            if all(splits) and len(parts) == len(columns):
                rows[index] = parts
    return rows


def _group_table_rows(rows: list[Row]) -> list[list[Row]]:
    """Group consecutive rows that have several cells. Any other row is a group by itself."""
    groups: list[list[Row]] = []
    is_in_table = False
    for row, next_row in itertools.pairwise([*rows, []]):
        has_columns = len(_split_cells(row)) > 1
        if is_in_table:
            previous_row, first = groups[-1][-1], row[0]
            gap = min(fragment.bottom for fragment in previous_row) - first.top
            cells = [cell for cell in _split_cells(previous_row) if _overlaps_cell(first, cell)]
            is_in_column = len(cells) == 1 and not has_columns
            if is_in_column and cells[0][-1] is previous_row[-1] and 0 <= gap < 0.6 * first.size:
                previous_row += row  # The next line of the last cell.
                continue
            is_label = is_in_column and gap < first.size and len(_split_cells(next_row)) > 1
            if (has_columns and -first.size < gap < 2.5 * first.size) or is_label:
                groups[-1].append(row)
                continue
        groups.append([row])
        is_in_table = has_columns
    return groups


def _overlaps_cell(box: Box, cell: list[Fragment]) -> bool:
    return any(map(box.overlaps_horizontally, cell))


def _split_cells(row: Row) -> list[list[Fragment]]:
    """Group the fragments of `row` that are above one another, from left to right."""
    cells: list[list[Fragment]] = []
    for fragment in sorted(row, key=lambda fragment: fragment.left):
        if cells and _overlaps_cell(fragment, cells[-1]):
            cells[-1].append(fragment)
        else:
            cells.append([fragment])
    return [sorted(cell, key=lambda fragment: -fragment.bottom) for cell in cells]


def _build_table(rows: list[Row]) -> Table:
    cells_by_row = [_split_cells(row) for row in rows]
    columns: list[Box] = []
    # The fullest rows define the columns, so that a cell that spans two does not merge them.
    fullest_rows = sorted(cells_by_row, key=len, reverse=True)
    for cell in itertools.chain.from_iterable(fullest_rows):
        left, right = min(line.left for line in cell), max(line.right for line in cell)
        match [column for column in columns if _overlaps_cell(column, cell)]:
            case []:
                columns.append(Box(left, 0, right, 0))
            case [column]:
                column.left, column.right = min(column.left, left), max(column.right, right)
    is_reversed = is_right_to_left("".join(fragment.text for row in rows for fragment in row))
    columns.sort(key=lambda column: column.left, reverse=is_reversed)
    texts = []
    for row in rows:
        lines = sorted(row, key=lambda fragment: -fragment.bottom)
        cells = [list(filter(column.overlaps_horizontally, lines)) for column in columns]
        texts += [list(map(render_fragments, subrow)) for subrow in _split_spanned_rows(cells)]
    table = Table(columns, texts)
    _merge_split_columns(table)
    return table


def _split_spanned_rows(cells: list[list[Fragment]]) -> list[list[list[Fragment]]]:
    """Split a row in which one cell spans several rows of values, repeating that cell."""
    line_count = max(map(len, cells))
    stacked = [cell for cell in cells if len(cell) == line_count > 1]
    has_numbers = any(all(_NUMBER.fullmatch(line.text) for line in cell) for cell in stacked)
    if len(stacked) < 2 or not has_numbers:
        return [cells]
    return [
        [[cell[index]] if len(cell) == line_count else cell for cell in cells]
        for index in range(line_count)
    ]


def _merge_split_columns(table: Table) -> None:
    """Join a heading to values that are aligned differently, and so do not overlap it."""
    header, *body = table.rows
    index = 1
    while index < len(table.columns):
        first, second = table.columns[index - 1 : index + 1]
        for heading, values in (index - 1, index), (index, index - 1):
            if values and not header[values] and not any(row[heading] for row in body):
                box = Box(min(first.left, second.left), 0, max(first.right, second.right), 0)
                table.columns[index - 1 : index + 1] = [box]
                for row in table.rows:
                    row[index - 1 : index + 1] = [row[heading] or row[values]]
                break
        index += 1


def append_rows(table: Table, rest: Table) -> bool:
    """Append `rest`, from the next page, to `table`. Return False if it is a separate table."""
    matches = [
        [index for index, other in enumerate(table.columns) if column.overlaps_horizontally(other)]
        for column in rest.columns
    ]
    indexes = [match[0] for match in matches if len(match) == 1]
    is_repeated_header = rest.rows[0] == table.rows[0]
    has_values = any(not cell or re.search(r"\d", cell) for cell in rest.rows[0][1:])
    if len(set(indexes)) < len(rest.columns) or not (is_repeated_header or has_values):
        return False
    for row in rest.rows[is_repeated_header:]:
        cells = dict(zip(indexes, row, strict=True))
        table.rows.append([cells.get(index, "") for index in range(len(table.columns))])
    return True
