"""Graphs of real layers' sizes, in which every size and feature is drawn on its own and can be steered."""
