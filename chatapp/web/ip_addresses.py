"""The client's IP address, which keys the limits that an address shares."""

import ipaddress
import logging
from functools import cache
from urllib.parse import urlsplit

from flask import request

from chatapp.runtime import get_runtime

log = logging.getLogger("chatapp.web")

# Where a shop's own proxies can be: loopback, and the private, link-local and carrier-grade ranges.
PRIVATE_NETWORKS = [
    ipaddress.ip_network(network)
    for network in (
        *("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"),
        *("169.254.0.0/16", "100.64.0.0/10", "::1/128", "fc00::/7", "fe80::/10"),
    )
]
UNIX_SOCKET_ADDRESSES = ("", "unix:", "<local>")  # As gunicorn, nginx and Werkzeug write them.


def get_client_ip() -> str:
    """Return the client's IPv4 address or IPv6 /64. Store only a hash of it.

    Without CHAT_TRUSTED_PROXIES, X-Forwarded-For is trusted from private peers, up to its last
    public address.
    """
    trusted_proxies = get_runtime().settings.trusted_proxies
    peer, forwarded_for = request.remote_addr or "", request.headers.get("X-Forwarded-For")
    if not forwarded_for or trusted_proxies == 0:
        return _normalize_ip(peer)
    hops = [hop.strip() for hop in forwarded_for.split(",")]
    if trusted_proxies:
        return _normalize_ip(hops[-trusted_proxies:][0])
    if not _is_private(peer):
        _warn_of_public_proxy()
        return _normalize_ip(peer)
    return _normalize_ip(next((hop for hop in reversed(hops) if not _is_private(hop)), hops[-1]))


def get_supernet(ip: str) -> str:
    """Return the enclosing IPv4 /24 or IPv6 /48, all of which one person can easily control."""
    try:
        network = ipaddress.ip_network(ip)
    except ValueError:
        return ip
    return str(network.supernet(new_prefix=24 if network.version == 4 else 48))


def _normalize_ip(text: str) -> str:
    ip = _parse_ip(text)
    if isinstance(ip, ipaddress.IPv6Address):  # One household has a whole /64.
        return str(ipaddress.ip_network((ip, 64), strict=False))
    return str(ip or text)


def _is_private(text: str) -> bool:
    ip = _parse_ip(text)
    return (
        any(ip in network for network in PRIVATE_NETWORKS) if ip else text in UNIX_SOCKET_ADDRESSES
    )


def _parse_ip(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    has_port = text.startswith("[") or text.count(":") == 1  # Some proxies append it.
    try:
        ip = ipaddress.ip_address(urlsplit(f"//{text}").hostname or "" if has_port else text)
    except ValueError:
        return None
    return (ip.ipv4_mapped or ip) if isinstance(ip, ipaddress.IPv6Address) else ip


@cache
def _warn_of_public_proxy() -> None:
    log.warning(
        "A request from a public address has X-Forwarded-For, which was ignored. "
        "If that address is your proxy's, set CHAT_TRUSTED_PROXIES."
    )
