"""Models behind a provider's API. SDKs are imported only when something is sent."""
