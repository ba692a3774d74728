"""Coercion and validation of the caller's arguments."""
