"""The order of sessions and of trials."""
