from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="chat_version")
context.run_migrations()
