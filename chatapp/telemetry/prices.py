"""Token prices."""

from chatapp.conversations.events import Usage
from chatapp.llm.models import find_model_info
from chatapp.settings import Prices, Settings

# Multiples of the input price. A known model has its own multiplier for cache reads.
DEFAULT_CACHE_READ_MULTIPLIER, CACHE_WRITE_MULTIPLIER = 0.1, 1.25
CACHE_WRITE_1H_MULTIPLIER = 2


def get_cache_read_multiplier(settings: Settings) -> float:
    """Return the model's list price for a cache read, as a multiple of its input price."""
    model = find_model_info(settings.model)
    return model.cache_read_multiplier if model else DEFAULT_CACHE_READ_MULTIPLIER


def get_prices(settings: Settings) -> Prices | None:
    """Return CHAT_PRICES, or else the model's list prices, or None if the model is unknown."""
    if settings.prices or not (model := find_model_info(settings.model)):
        return settings.prices
    return Prices(input=model.input_price, output=model.output_price)


def calculate_cost(usage: Usage, settings: Settings) -> float | None:
    """Return dollars, or None if CHAT_PRICES is unset and the model's prices are unknown."""
    if not (prices := get_prices(settings)):
        return None
    read, write = prices.cache_read, prices.cache_write
    read = prices.input * get_cache_read_multiplier(settings) if read is None else read
    write = prices.input * CACHE_WRITE_MULTIPLIER if write is None else write
    uncached = usage.input * prices.input + usage.output * prices.output
    written = (usage.cache_write - usage.cache_write_1h) * write
    written += usage.cache_write_1h * prices.input * CACHE_WRITE_1H_MULTIPLIER
    return (uncached + usage.cache_read * read + written) / 1_000_000


def count_budget_tokens(usage: Usage, settings: Settings) -> int:
    """Return the total that counts toward the budget, with cache tokens weighted by their price."""
    read = usage.cache_read * get_cache_read_multiplier(settings)
    written = (usage.cache_write - usage.cache_write_1h) * CACHE_WRITE_MULTIPLIER
    written += usage.cache_write_1h * CACHE_WRITE_1H_MULTIPLIER
    return usage.input + usage.output + int(read) + int(written)


def count_ip_budget_tokens(usage: Usage, settings: Settings) -> int:
    """Return the part for the IP address. Writing the shared prefix serves all, so it is a read."""
    shared = usage.cache_write_1h
    usage = Usage(usage.input, usage.output, usage.cache_read + shared, usage.cache_write - shared)
    return count_budget_tokens(usage, settings)


def format_dollars(amount: float | None) -> str:
    """An amount below $1 gets four decimals, since one conversation costs about a cent."""
    if amount is None:
        return "unknown"
    return f"${amount:.4f}" if 0 < amount < 1 else f"${amount:,.2f}"
