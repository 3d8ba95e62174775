"""Language-independent full-text search over passages."""
