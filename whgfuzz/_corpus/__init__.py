"""Generating, storing, merging and verifying corpora."""
