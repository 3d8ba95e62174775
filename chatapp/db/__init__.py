"""The database, which is the only state that workers share."""
