"""The customer's page, and the forms that it sends."""
