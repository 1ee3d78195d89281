"""Graphs with the regularities of trained models, which optimised code looks for and uniform draws never have."""
