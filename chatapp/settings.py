"""Settings, from `app.config` or else the environment, under the same names."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    model_validator,
)

from chatapp.errors import SettingsError, format_validation_error

DEFAULT_MODEL = "claude-sonnet-5-6"
# With each worker's reserved connection, 16 workers use 64 of PostgreSQL's default 100.
DEFAULT_POOL_SIZE = 3


def _require_pattern(pattern: str, hint: str) -> AfterValidator:
    def validate_pattern(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(hint)
        return value

    return AfterValidator(validate_pattern)


def _split_on(separator: str) -> BeforeValidator:
    def split_text(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        return [item.strip() for item in re.split(separator, value) if item.strip()]

    return BeforeValidator(split_text)


def _convert_paths(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        value = [value]
    return [str(item) for item in value] if isinstance(value, list | tuple) else value


def _normalize_origin(origin: str) -> str:
    return re.sub(r"^(https:.*):443$|^(http:.*):80$", r"\1\2", origin.lower().rstrip("/"))


Origin = Annotated[
    str,
    AfterValidator(_normalize_origin),
    _require_pattern(r"https?://[a-z0-9.-]+(:\d+)?", "write each origin like https://shop.example"),
]
Secret = Annotated[
    str,
    _require_pattern(r"(?s).{32,}", "use 32 characters or more, as from `openssl rand -hex 32`"),
]
Url = Annotated[str, _require_pattern(r"https?://\S+", "write a URL that starts with https://")]
ShopUrl = Annotated[
    str,
    AfterValidator(lambda url: url.strip().rstrip("/")),
    _require_pattern(
        r"(?a)(https://[\w.-]+|http://(localhost|127\.0\.0\.1|\[::1\]))(:\d{1,5})?(/[\w./~-]*)?",
        "write the shop's address like https://shop.example, as only loopback may use http",
    ),
]
Link = Annotated[
    str, _require_pattern(r"(https?://|/)\S*", "write a URL that starts with https:// or /")
]
Color = Annotated[str, _require_pattern(r"#([0-9a-fA-F]{3}){1,2}", "write a colour like #1f5f4f")]
Key = Annotated[
    str, _require_pattern(r"[!-~]+", "paste the key alone, with no spaces or line breaks")
]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Prices(BaseModel):
    """Dollars for a million tokens. As text, it is written like `input=2, output=10`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None

    @model_validator(mode="before")
    @classmethod
    def _parse_text(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        pairs = (pair.partition("=") for pair in value.split(","))
        return {name.strip(): price.strip() for name, _, price in pairs}


class Settings(BaseModel):
    """A field such as `daily_tokens` is set as CHAT_DAILY_TOKENS, unless it has an alias."""

    model_config = ConfigDict(alias_generator=lambda name: f"CHAT_{name.upper()}", frozen=True)

    api_key: Key | None = Field(None, alias="ANTHROPIC_API_KEY", repr=False)
    base_url: Url | None = Field(None, alias="ANTHROPIC_BASE_URL")
    model: str = DEFAULT_MODEL
    effort: Literal["none", "low", "medium", "high", "xhigh", "max"] | None = None
    prices: Prices | None = None
    database_url: str = Field(repr=False)
    database_pool_size: PositiveInt = DEFAULT_POOL_SIZE
    retention_days: NonNegativeInt = 0

    secret_key: Secret | None = Field(None, repr=False)
    identity_secret: Secret | None = Field(None, repr=False)
    metrics_token: str | None = Field(None, repr=False)
    guests: bool = True
    allowed_origins: Annotated[list[Origin], _split_on(r"[,\s]")] = []
    trusted_proxies: NonNegativeInt | None = None

    visitor_limit: NonNegativeInt = 60
    address_limit: NonNegativeInt = 300
    conversation_limit: NonNegativeInt = 5_000
    daily_tokens: NonNegativeInt = 5_000_000
    request_bytes: PositiveInt = 1_000_000
    photo_megabytes: NonNegativeInt = 5_000
    answer_tokens: PositiveInt = 8_192
    answer_seconds: Seconds = 300
    tool_seconds: Seconds = 30
    approval_seconds: Seconds = 1_800
    max_answers: PositiveInt = 500

    name: str = "Support"
    greeting: str = "Hi! How can I help?"
    suggestions: Annotated[list[str], _split_on(r"[|\n]")] = []
    instructions: str = ""
    accent: Color = "#1f5f4f"
    logo_url: Link | None = None
    privacy_url: Link | None = None
    public_url: Annotated[Url, AfterValidator(lambda url: url.rstrip("/"))] | None = None
    languages: Annotated[list[str], _split_on(r"[,|\s]")] = []
    texts: dict[str, Any] | Path = {}

    shopify_url: ShopUrl | None = None
    shopify_token: Key | None = Field(None, repr=False)
    shopify_client_id: Key | None = None
    shopify_client_secret: Key | None = Field(None, repr=False)
    woocommerce_url: ShopUrl | None = None
    woocommerce_key: Key | None = Field(None, repr=False)
    woocommerce_secret: Key | None = Field(None, repr=False)
    picture_origins: Annotated[list[Origin], _split_on(r"[,\s]")] = []
    orders: Path | None = None
    help: Annotated[list[str], _split_on(r"[|\n]"), BeforeValidator(_convert_paths)] = []
    help_prompt_tokens: NonNegativeInt = 12_000
    smtp_url: str | None = Field(None, repr=False)
    helpdesk_email: str | None = None
    sender_email: str | None = None
    helpdesk_limit: NonNegativeInt = 60
    person_seconds: Seconds = 180


SETTING_NAMES = [str(field.alias) for field in Settings.model_fields.values()]


def get_standalone_instance_path() -> Path:
    """Return the data directory of a chat that has no host app."""
    return Path.cwd() / "instance"


def load_settings(config: Mapping[str, Any], instance_path: str | Path) -> Settings:
    """Treat an empty value as unset. Raise `SettingsError` for an invalid one."""
    values = {"CHAT_DATABASE_URL": f"sqlite:///{Path(instance_path) / 'chat.db'}"}
    for name in SETTING_NAMES:
        if (value := config.get(name, os.environ.get(name))) not in (None, ""):
            values[name] = value
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        raise SettingsError(f"Bad setting. {format_validation_error(error)}.") from None
