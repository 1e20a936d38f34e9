"""Telling a webhook what has happened, without ever holding up the work."""

from tuneline.webhooks.notices import post, post_and_wait

__all__ = ["post", "post_and_wait"]
