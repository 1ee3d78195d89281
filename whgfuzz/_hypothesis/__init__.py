"""The Hypothesis route: drawing examples that shrink, and reporting their failures."""
