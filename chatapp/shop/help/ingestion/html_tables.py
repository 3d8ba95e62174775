"""Rewrites HTML tables as the plain grids that Markdown can express."""

import copy
import itertools
import re

from bs4 import Tag

from chatapp.shop.help.article import DocumentReadError

MAX_SPANNED_CELLS = 100_000


def flatten_table(table: Tag) -> None:
    """Repeat each merged cell in every position that it covers, and merge the header rows."""
    if table.find("table"):  # A layout table. In a Markdown cell, the inner table would collapse.
        for tag in table.find_all(["tr", "td", "th"]):
            if tag.find_parent("table") is table:
                tag.name = "div"
        table.name = "div"
        return
    # markdownify omits the delimiter row if any element precedes the first row.
    for tag in table.find_all(["caption", "colgroup", "col"], recursive=False):
        tag.name = "p"
        table.insert_before(tag.extract())
    if not table.select_one("[rowspan], [colspan]"):
        return
    rows = table.find_all("tr")
    grid = _build_grid(rows)
    column_count = max((max(cells, default=-1) + 1 for cells in grid), default=0)
    for row, cells in zip(rows, grid, strict=True):
        row.clear()
        is_full_width = len(cells) == column_count and len(set(map(id, cells.values()))) == 1
        for column in range(column_count):
            is_empty = column not in cells or (is_full_width and column > 0)
            cell = Tag(name="td") if is_empty else copy.copy(cells[column])
            del cell["rowspan"], cell["colspan"]
            row.append(cell)
    header_count = len(list(itertools.takewhile(_is_header_row, rows)))
    for index in range(1, header_count if header_count < len(rows) else 0):
        for column, heading in enumerate(rows[0].find_all(True, recursive=False)):
            subheading = grid[index].get(column)
            if subheading and subheading is not grid[index - 1].get(column):
                heading.append(f" {subheading.get_text(' ', strip=True)}")
        rows[index].extract()


def _build_grid(rows: list[Tag]) -> list[dict[int, Tag]]:
    """Return the cell that covers each column index, for each of `rows`."""
    grid: list[dict[int, Tag]] = [{} for _ in rows]
    spanned_count = 0
    for index, row in enumerate(rows):
        column = 0
        for cell in row.find_all(["td", "th"], recursive=False):
            while column in grid[index]:
                column += 1
            columns = range(column, column + min(_get_span(cell, "colspan") or 1, 100))
            # A rowspan ends with its row group, and 0 means all of the group's remaining rows.
            end_index = min(index + (_get_span(cell, "rowspan") or len(rows)), len(rows))
            for covered_index in range(index, end_index):
                if rows[covered_index].parent is row.parent:
                    grid[covered_index] |= dict.fromkeys(columns, cell)
            spanned_count += len(columns) * (end_index - index) - 1
            if spanned_count > MAX_SPANNED_CELLS:
                raise DocumentReadError(f"a table has over {MAX_SPANNED_CELLS:,} merged cells")
    return grid


def _get_span(cell: Tag, attribute: str) -> int:
    match = re.match(r"\s*([0-9]{1,9})", str(cell.get(attribute, "")))
    return int(match[1]) if match else 1


def _is_header_row(row: Tag) -> bool:
    is_in_head = row.parent is not None and row.parent.name == "thead"
    return is_in_head or not any(cell.get_text(strip=True) for cell in row.find_all("td"))
