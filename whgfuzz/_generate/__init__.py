"""Generating, merging and verifying corpora."""
