"""Choosing the address and the API key for a provider's SDK, so that a key never goes to the wrong server."""

import os
from typing import Any
from urllib.parse import urlsplit


def connection_options(sdk: str, base_url: str | None, api_key: str | None) -> dict[str, Any] | None:
    """Return `base_url` and `api_key` for the SDK's client, or None if neither is given or in the environment.

    A key from the environment, such as OPENAI_API_KEY, is used only for the provider or for OPENAI_BASE_URL.
    """
    environment_url = os.environ.get(f"{sdk.upper()}_BASE_URL", "")
    base_url = base_url or environment_url or None
    trusted = [urlsplit(url)[:2] for url in (f"https://api.{sdk}.com", environment_url)]
    if not api_key and (not base_url or urlsplit(base_url)[:2] in trusted):
        api_key = os.environ.get(f"{sdk.upper()}_API_KEY")
    # Local servers need no key, but the SDKs refuse to start without one.
    return {"base_url": base_url, "api_key": api_key or "unused"} if base_url or api_key else None
