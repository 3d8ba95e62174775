import pytest

from chatapp.shop.help import help_of


@pytest.fixture
def disable_help_sources():
    """Override the autouse fixture, so that the help sources are indexed."""


def test_shopify_policies_and_pages_stay_searchable_after_scope_loss(
    shopify, create_harness, call_tool
):
    shopify.seed_sample_data()
    harness = create_harness(**shopify.settings)
    harness.runtime.checks["Help"]()
    guest = harness.create_customer()
    refunds, wool = call_tool(guest, "search_help", {"query": "refunds"}, {"query": "wash merino"})
    assert "https://shop.example/policies/refund-policy" in str(refunds)
    assert "https://shop.example/pages/wool-care" in str(wool)

    shopify.scopes.remove("read_legal_policies")
    harness.runtime.checks["Help"]()
    [skipped] = help_of(harness.runtime).skipped()
    assert "read_legal_policies" in skipped.reason
    assert "ten days" in str(call_tool(guest, "search_help", {"query": "refunds"}))
