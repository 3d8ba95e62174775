"""The daily token budget. No request goes to the model until its cost is reserved.

A reservation is stored beside its answer's lease. As the model reports usage, those tokens move
from the reservation to the day's counter, and the rest are released with the lease.

The functions need a write transaction that has locked the conversation.
"""

import math
import time
from dataclasses import dataclass
from typing import NamedTuple

import sqlalchemy as sa

from chatapp.conversations.conversation import Conversation
from chatapp.conversations.events import FinishReason
from chatapp.db.database import acquire_advisory_lock
from chatapp.db.schema import conversations, counters
from chatapp.errors import RequestError
from chatapp.limits.rate_limits import get_concurrent_answer_limits
from chatapp.limits.semaphores import create_busy_error
from chatapp.llm.prompt import Prompt
from chatapp.settings import Settings
from chatapp.telemetry.metrics import get_budget_keys
from chatapp.telemetry.prices import (
    CACHE_WRITE_1H_MULTIPLIER,
    CACHE_WRITE_MULTIPLIER,
    get_cache_read_multiplier,
)

IP_SHARE_DIVISOR = 10  # One IP address may spend a tenth of the budget.
MIN_OUTPUT_TOKENS = 1_024  # A request with a lower `max_tokens` is not worth its input.
MARGIN_TOKENS = 2_500  # So that a low estimate or a short tool call needs no second reservation.
TYPICAL_INPUT_TOKENS = 5_000
MAX_CONCURRENT_TRANSACTIONS = 100  # An estimate, over all workers.


class TokenEstimate(NamedTuple):
    """The size of one model request."""

    input: int
    output: int
    shared_cost: int = 0  # For caching the help articles. No IP address's share pays it.

    @property
    def input_cost(self) -> int:
        """The worst case, in which all input is written to the cache."""
        return int(self.input * CACHE_WRITE_MULTIPLIER) + self.shared_cost

    @property
    def margin(self) -> int:
        """Also reserved if available, because dense text can take three times its estimate."""
        return MARGIN_TOKENS + 2 * max(self.input - TYPICAL_INPUT_TOKENS, 0)


def estimate_request(
    settings: Settings, prompt: Prompt, max_tokens: int, is_prefix_cached: bool
) -> TokenEstimate:
    """Count the help articles as a cache read, and also as a write unless `is_prefix_cached`."""
    articles = prompt.article_tokens
    input_tokens = (
        prompt.total_tokens - articles + int(articles * get_cache_read_multiplier(settings))
    )
    shared_cost = 0 if is_prefix_cached else articles * CACHE_WRITE_1H_MULTIPLIER
    return TokenEstimate(input_tokens, max_tokens, shared_cost)


@dataclass
class Reservation:
    """The tokens that one running answer may still spend."""

    tokens: int = 0
    max_output: int = 0  # The `max_tokens` of each request.
    limit_reason: FinishReason | None = None  # Why `max_output` is below what was requested.

    def can_cover(self, estimate: TokenEstimate) -> bool:
        output = min(estimate.output, self.max_output)
        return output > 0 and estimate.input_cost + output <= self.tokens

    def deduct_tokens(self, tokens: int, is_input_known: bool) -> None:
        """Call it after the metrics buffer has `tokens`, so that they are always counted."""
        self.tokens = max(self.tokens - tokens, 0)
        if is_input_known:  # The input's margin, and any unused `shared_cost`, is released.
            margin = 0 if self.limit_reason else MARGIN_TOKENS
            self.tokens = min(self.tokens, self.max_output + margin)


class _Totals(NamedTuple):
    """Running answers, and spent and reserved tokens, over all workers."""

    owner_answer_count: int
    ip_answer_count: int
    spent: int
    reserved: int
    ip_spent: int
    ip_reserved: int


class _TokenPool(NamedTuple):
    """The whole budget, or one IP address's share."""

    unspent: int
    reserved: int  # By other answers.
    busy_code: str  # The error code if their reservations leave too little.

    @property
    def available(self) -> int:
        return self.unspent - self.reserved

    def get_output_limit(self, estimate: TokenEstimate) -> int:
        """Halve the output for each quarter that is reserved, so that many answers fit."""
        return estimate.output >> (4 * self.reserved // self.unspent)


def _select_spent(name_parameter: str) -> sa.ScalarSelect[int]:
    key = counters.c.kind == sa.bindparam("kind"), counters.c.name == sa.bindparam(name_parameter)
    is_live = counters.c.expires_at > sa.bindparam("now")
    return sa.select(counters.c.value).where(*key, is_live).scalar_subquery()


c = conversations.c
_HAS_IP = c.ip_hash == sa.bindparam("ip_hash")
# One statement, so that tokens which are moving from reserved to spent are never missed.
_TOTALS = sa.select(
    sa.func.count().filter(c.owner == sa.bindparam("owner")),
    sa.func.count().filter(_HAS_IP),
    _select_spent("total_name"),
    sa.func.sum(c.reserved_tokens),
    _select_spent("ip_name"),
    sa.func.sum(c.reserved_tokens).filter(_HAS_IP),
).where(c.lease.is_not(None))


def admit_answer(
    db: sa.Connection,
    settings: Settings,
    conversation: Conversation,
    ip_hash: str,
    estimate: TokenEstimate | None = None,
) -> tuple[Conversation, Reservation]:
    """Admit one more running answer, and reserve `estimate`. Raise `RequestError` at a limit.

    The caller saves the returned row with the answer's lease. An answer that resumes passes no
    `estimate`, so that a spent budget cannot lose the customer's decision.
    """
    reservation = Reservation()
    owner_limit, ip_limit = get_concurrent_answer_limits(settings)
    if settings.daily_tokens or min(owner_limit, ip_limit) < math.inf:
        totals = _lock_totals(db, settings.daily_tokens, conversation.owner, ip_hash, estimate)
        if totals.owner_answer_count >= owner_limit:
            raise create_busy_error("too_many_answers")
        if totals.ip_answer_count >= ip_limit:
            raise create_busy_error("network_busy")
        if settings.daily_tokens and estimate:
            reservation = _grant_tokens(settings.daily_tokens, totals, estimate, own_tokens=0)
    return conversation._replace(ip_hash=ip_hash, reserved_tokens=reservation.tokens), reservation


def renew_reservation(
    db: sa.Connection,
    settings: Settings,
    conversation: Conversation,
    ip_hash: str,
    estimate: TokenEstimate,
    own_tokens: int,
) -> tuple[Conversation, Reservation]:
    """Like `admit_answer`, for a running answer whose reservation has `own_tokens` left."""
    totals = _lock_totals(db, settings.daily_tokens, conversation.owner, ip_hash, estimate)
    reservation = _grant_tokens(settings.daily_tokens, totals, estimate, own_tokens)
    # The row may also cover spent tokens that have not been flushed to the day's counter yet.
    reserved = max(conversation.reserved_tokens - own_tokens, 0) + reservation.tokens
    return conversation._replace(ip_hash=ip_hash, reserved_tokens=reserved), reservation


def _lock_totals(
    db: sa.Connection, daily_tokens: int, owner: str, ip_hash: str, estimate: TokenEstimate | None
) -> _Totals:
    acquire_advisory_lock(db, ip_hash)
    totals = _get_totals(db, owner, ip_hash)
    if daily_tokens and estimate:
        # Different IP addresses are serialized only when a race could exceed the budget.
        margin = MAX_CONCURRENT_TRANSACTIONS * (estimate.input_cost + estimate.output)
        is_near_limit = daily_tokens - totals.spent - totals.reserved < margin
        if is_near_limit and acquire_advisory_lock(db, "budget"):
            return _get_totals(db, owner, ip_hash)
    return totals


def _get_totals(db: sa.Connection, owner: str, ip_hash: str) -> _Totals:
    total_key, ip_key = get_budget_keys(ip_hash)
    counter_names = {"kind": total_key.kind, "total_name": total_key.name, "ip_name": ip_key.name}
    parameters = {"owner": owner, "ip_hash": ip_hash, "now": time.time(), **counter_names}
    return _Totals(*(value or 0 for value in db.execute(_TOTALS, parameters).one()))


def _grant_tokens(
    daily_tokens: int, totals: _Totals, estimate: TokenEstimate, own_tokens: int
) -> Reservation:
    """Reserve what both pools allow, or raise a `RequestError` that says if waiting can help."""
    ip_share = daily_tokens // IP_SHARE_DIVISOR
    pools = (
        _TokenPool(
            daily_tokens - totals.spent, max(totals.reserved - own_tokens, 0), "at_capacity"
        ),
        _TokenPool(
            ip_share - totals.ip_spent + estimate.shared_cost,
            max(totals.ip_reserved - own_tokens, 0),
            "network_busy",
        ),
    )
    min_output = min(estimate.output, MIN_OUTPUT_TOKENS, ip_share // 10 + 1)
    affordable = min(pool.unspent for pool in pools) - estimate.input_cost
    if affordable < min_output:
        reset_at = get_budget_keys("")[0].expires_at
        raise RequestError("budget_spent", retry_after=reset_at - time.time())
    smallest_pool = min(pools, key=lambda pool: pool.available)
    available = smallest_pool.available - estimate.input_cost
    if available < min_output:
        raise create_busy_error(smallest_pool.busy_code)
    output = max(min(available, *(pool.get_output_limit(estimate) for pool in pools)), min_output)
    tokens = estimate.input_cost + min(output + estimate.margin, available)
    if output == estimate.output:
        return Reservation(tokens, output)
    return Reservation(tokens, output, "over_budget" if output == affordable else "crowded")
