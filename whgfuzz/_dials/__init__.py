"""The quantities of a node in its graph: how to measure each, and how to set it while the rest stays."""
