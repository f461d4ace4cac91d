"""The pause in a live upgrade."""
