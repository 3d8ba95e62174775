"""A chat's help content, with its prompt section, tool, background tasks and check."""

from collections.abc import Callable, Iterable

from chatapp.errors import SettingsError
from chatapp.runtime import Runtime
from chatapp.shop.help.article import HtmlPage, Skipped
from chatapp.shop.help.index_store import delete_unused_indexes
from chatapp.shop.help.knowledge_base import KnowledgeBase
from chatapp.shop.help.snapshot import HelpSnapshot, Passage
from chatapp.shop.help.sources import CallbackSource, Source, parse_source
from chatapp.tools.context import Context

POLL_INTERVAL_SECONDS = 2
CLEANUP_INTERVAL_SECONDS = 24 * 3600


class Help:
    """A chat's help content. Get it with `help_of`."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.knowledge_base = KnowledgeBase(runtime.blobs, runtime.settings.help_prompt_tokens)
        self.base_path = f"{runtime.url_prefix}/help/"
        self.answers = self.knowledge_base.answers
        runtime.agents.get_help_section = lambda ctx: self._get_snapshot(ctx).section
        runtime.agents.retrievers.append(self._retrieve_passages)
        runtime.scheduler.schedule_task(POLL_INTERVAL_SECONDS, self.answers.refresh_index)

    def add_source(
        self, name: str, fetch: Callable[[], Iterable[HtmlPage]], every: float = 900
    ) -> None:
        """Index the pages that `fetch` returns. One worker calls it every `every` seconds.

        If it raises, the previous pages are kept, and `skipped` lists the error's message.
        """
        self._register_source(CallbackSource(name, fetch, every))

    def add_configured_source(self, entry: str) -> None:
        """Index the directory or URL `entry` of CHAT_HELP. Raise ValueError if it is invalid."""
        self._register_source(parse_source(entry))

    def skipped(self) -> list[Skipped]:
        """Return every source, file and page that the latest ingestions skipped."""
        indexers = self.knowledge_base.indexers
        return [entry for indexer in indexers for entry in indexer.list_skipped()]

    def _register_source(self, source: Source) -> None:
        if not self.knowledge_base.indexers:
            self._register_search_tool()
            self._runtime.checks["Help"] = self._check_sources
            self._runtime.scheduler.schedule_task(
                CLEANUP_INTERVAL_SECONDS, self._delete_unused_indexes
            )
        indexer = self.knowledge_base.add_source(source)
        self._runtime.scheduler.schedule_task(POLL_INTERVAL_SECONDS, indexer.refresh_index)

    def _register_search_tool(self) -> None:
        def get_status(ctx: Context) -> str:
            return ctx.text("help_search")

        @self._runtime.agents.builtin.tool(
            card="chatapp/cards/sources.html", status=get_status, read_only=True
        )
        def search_help(ctx: Context, query: str) -> list[Passage]:
            """Search the shop's help articles. Some of the results may be beside the point.

            Args:
                query: A few keywords, in the language that the articles are written in.
            """
            return self._get_snapshot(ctx).search_passages(query)

    def _retrieve_passages(self, ctx: Context, question: str) -> list[Passage] | None:
        return self._get_snapshot(ctx).retrieve_passages(question)

    def _get_snapshot(self, ctx: Context) -> HelpSnapshot:
        return self.knowledge_base.get_snapshot(ctx.script_root + self.base_path)

    def _check_sources(self) -> str:
        """Ingest every source synchronously, and return the report for `chatapp check`.

        Raise `SettingsError` with the report if an entry of CHAT_HELP cannot be read.
        """
        for indexer in self.knowledge_base.indexers:
            indexer.force_ingestion()
        self.answers.refresh_index()
        skipped_lines = (f"\n  Skipped {entry.name}: {entry.reason}" for entry in self.skipped())
        report = self.knowledge_base.format_summary() + "".join(skipped_lines)
        for indexer in self.knowledge_base.indexers:
            if indexer.store.get_state().error and not isinstance(indexer.source, CallbackSource):
                raise SettingsError(f"{indexer.source.name} could not be read. {report}")
        return report

    def _delete_unused_indexes(self) -> None:
        active_keys = [indexer.store.key for indexer in self.knowledge_base.indexers]
        delete_unused_indexes(self._runtime.blobs, active_keys)


def help_of(runtime: Runtime) -> Help:
    """Return the help content of `runtime`, which is empty until a source or an answer is added."""
    return runtime.help
