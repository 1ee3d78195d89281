"""One node of any operator, pushed to its extremes, with fields that the caller may pin."""
