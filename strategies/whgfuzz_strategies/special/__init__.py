"""Tiny graphs in which every number is special: for peephole rewrites, and for the corners of machine types."""
