"""Orders from a shop's CSV export.

`order_file` detects changes to the file and loads a `snapshot`, which parses a `table` in the
`shopify` or `woocommerce` layout. `amounts`, `cells`, `dates` and `tracking` parse the cells,
and `totals` checks each order's items against its totals.
"""

from .order_file import OrderFile
from .table import ExportError

__all__ = ["ExportError", "OrderFile"]
