"""Measures of strength and speed. Each module is a script."""
