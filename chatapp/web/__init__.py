"""The HTTP layer: the customer's page, the widget, the JSON API, the staff pages and health."""
