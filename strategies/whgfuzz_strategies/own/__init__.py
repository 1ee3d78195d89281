"""Vectors for a spec's own operators, made from nothing but their declarations."""
