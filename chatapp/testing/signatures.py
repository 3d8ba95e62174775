"""Stateless signing and verification of thinking blocks.

A signature has the form `CHAIN_ID.MAC`. The MAC covers the chain id, the thinking text, and all
preceding content except other thinking blocks. The chain id identifies the previous thinking block
and is verified for all but the first, so thinking can be removed from the start of a conversation
but not from its middle.
"""

import hmac
import json

from .request import THINKING_TYPES, Json, to_blocks


def normalize_block(block: Json) -> Json:
    """Return a block or tool without the fields that may vary between requests."""
    normalized = {
        key: value for key, value in block.items() if key != "cache_control" and value is not None
    }
    if "content" in normalized:
        nested_blocks = to_blocks(normalized["content"])
        normalized["content"] = [normalize_block(nested_block) for nested_block in nested_blocks]
    return normalized


def _get_signature(block: Json) -> str:
    """Return a thinking block's `signature`, or a redacted thinking block's `data`."""
    return str(block["signature" if block["type"] == "thinking" else "data"])


class Signer:
    """Hashes a conversation block by block, to sign or verify the next thinking block."""

    def __init__(self, body: Json) -> None:
        self._mac = hmac.new(b"not a secret", digestmod="sha256")
        self._chain_id = ""
        for block in to_blocks(body.get("system") or []):
            self.add_block("system", block)
        for tool in body.get("tools", []):
            self._update_mac("tool", tool)

    def add_block(self, role: str, block: Json) -> None:
        if block["type"] in THINKING_TYPES:
            self._chain_id = _get_signature(block)[-16:]
        else:
            self._update_mac(role, block)

    def sign_thinking(self, thinking: str) -> str:
        """Return the signature for a next block whose text is `thinking`."""
        return self._compute_signature(self._chain_id, thinking)

    def verify_block(self, block: Json) -> bool:
        """Return whether the thinking `block` has a valid signature for the next position."""
        signature = _get_signature(block)
        chain_id = self._chain_id or signature.partition(".")[0]
        return signature == self._compute_signature(chain_id, block.get("thinking", ""))

    def _update_mac(self, role: str, block: Json) -> None:
        self._mac.update(json.dumps([role, normalize_block(block)], sort_keys=True).encode())

    def _compute_signature(self, chain_id: str, thinking: str) -> str:
        mac = self._mac.copy()
        mac.update(json.dumps([chain_id, thinking]).encode())
        return f"{chain_id}.{mac.hexdigest()}"
