"""Recognise the caller's distributions, and evaluate their log-densities."""
