"""Searching for failures and keeping them as findings."""
