"""Code for each database: `create_engine`, `begin_transaction` and `begin_migration`."""

import sqlalchemy as sa


def connect_and_execute(engine: sa.Engine, begin_statement: str) -> sa.Connection:
    """Return a connection on which `begin_statement` has started a transaction."""
    db = engine.connect()
    try:
        db.exec_driver_sql(begin_statement)
    except BaseException:
        db.close()
        raise
    return db
