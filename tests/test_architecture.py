"""The import rules that docs/architecture.md states."""

import grimp
import pytest

FEATURES = "agent", "conversations", "desk", "limits", "llm", "streaming", "telemetry", "tools"
LAYERS = [
    {"cli", "demo"},
    "chat",
    "web",
    "shop",
    "runtime",
    "server",
    grimp.Layer(*FEATURES, independent=False),
    {"db", "locales"},
    "settings",
    {"errors", "concurrency", "markdown", "testing", "client"},
]
PURE_MODULES = [
    *(f"conversations.{name}" for name in ("answer", "transitions", "conversation", "transcript")),
    "agent.history",
    "web.api.formats",
    "markdown",
]
IO_LIBRARIES = {"flask", "sqlalchemy", "httpx2", "time", "threading", "socket", "os"}


@pytest.fixture(scope="module")
def graph():
    graph = grimp.build_graph(
        "chatapp",
        include_external_packages=True,
        exclude_type_checking_imports=True,
        cache_dir=None,
    )
    # An entry point, like the demo. It stays in server/, where gunicorn imports it by name.
    graph.remove_module("chatapp.server.standalone")
    return graph


def test_packages_import_only_from_lower_layers(graph):
    assert graph.find_illegal_dependencies_for_layers(LAYERS, containers={"chatapp"}) == set()


@pytest.mark.parametrize("module", PURE_MODULES)
def test_pure_module_imports_no_io_library(graph, module):
    assert graph.find_upstream_modules(f"chatapp.{module}", as_package=True) & IO_LIBRARIES == set()


def test_only_llm_package_imports_anthropic_sdk(graph):
    importers = graph.find_modules_that_directly_import("anthropic")
    assert {module.split(".")[1] for module in importers} == {"llm"}
