"""Fits the weights by which `fuzz` tells whether two triggers are of one bug. docs/triggers.md has the method."""
