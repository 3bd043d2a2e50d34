"""Where a provider's key from the environment may be sent."""

import os
from urllib.parse import urlsplit


def environment_key(sdk: str, base_url: str | None) -> str | None:
    """Return OPENAI_API_KEY or the like, unless `base_url` is neither the provider's nor the environment's own."""
    allowed = f"https://api.{sdk}.com", os.environ.get(f"{sdk.upper()}_BASE_URL", "")
    if base_url and urlsplit(base_url)[:2] not in [urlsplit(url)[:2] for url in allowed]:
        return None
    return os.environ.get(f"{sdk.upper()}_API_KEY")
