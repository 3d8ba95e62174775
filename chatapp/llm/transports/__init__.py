"""HTTP transports for the SDK.

httpx's transport parses in Python and yields every HTTP chunk separately, which would dominate the
CPU cost of a delta. It also hides a request's socket, so a blocked read cannot be cancelled. Both
transports here yield all received data as one chunk, and support cancellation.
"""

import re
from urllib.request import getproxies, proxy_bypass

import httpx2
from anthropic._base_client import SyncHttpxClientWrapper

from chatapp.llm.transports.delegating import DelegatingTransport
from chatapp.llm.transports.direct import DirectTransport


def create_transport(url: httpx2.URL, http_client: httpx2.Client) -> httpx2.BaseTransport:
    """Create a direct transport if it is equivalent to `http_client` for `url`, else delegate."""
    fallback = DelegatingTransport(http_client)
    if not isinstance(http_client, SyncHttpxClientWrapper):
        return fallback  # The host passed its own `http_client` to the SDK.
    proxies = getproxies()
    proxy_url = proxies.get(url.scheme) or proxies.get("all")
    if not proxy_url or proxy_bypass(url.netloc.decode()):
        return DirectTransport(url, None, fallback)
    proxy = httpx2.Proxy(proxy_url if "://" in proxy_url else f"http://{proxy_url}")
    # NO_PROXY can exempt an IP address by CIDR range, which only httpx supports.
    is_ip_address = re.fullmatch(r"[\d.]+|.*:.*", url.host)
    can_tunnel = (proxy.url.scheme, url.scheme) == ("http", "https") and not is_ip_address
    return DirectTransport(url, proxy, fallback) if can_tunnel else fallback
