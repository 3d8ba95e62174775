"""The participants in a conversation, and the metadata of a customer's request."""

from msgspec import Struct, field, structs


class Customer(Struct, frozen=True):
    """A signed-in customer. `email` is trusted to find orders, so pass only a verified one."""

    id: str
    email: str | None = None


class Staff(Struct, frozen=True):
    """A member of the shop's staff. Customers see `name`."""

    id: str
    name: str


class Page(Struct, frozen=True):
    """The store page that the customer is on, as their browser reports it. It is untrusted."""

    url: str
    title: str = ""


class RequestMetadata(Struct, frozen=True, omit_defaults=True):
    """What an answer records about the request that started it. `name=` pins the stored key."""

    ip_hash: str = field(name="address")
    customer: Customer | None = None
    language: str | None = None
    page: Page | None = None
    has_scripts: bool = field(default=True, name="scripts")  # Client tools need JavaScript.
    network_hash: str = field(default="", name="network")  # Of the IPv4 /24 or IPv6 /48.
    script_root: str = field(default="", name="root")


class Principal(Struct, frozen=True):
    """The sender of a request. `owner` is the key under which their conversations are stored."""

    owner: str
    metadata: RequestMetadata

    def with_page(self, page: Page | None) -> Principal:
        return Principal(self.owner, structs.replace(self.metadata, page=page))


def get_customer_owner(customer_id: str) -> str:
    return f"customer:{customer_id}"


def get_customer_id(owner: str) -> str:
    """Return the customer id in `owner`, or "" for a guest."""
    kind, _, customer_id = owner.partition(":")
    return customer_id if kind == "customer" else ""
