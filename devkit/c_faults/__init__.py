"""Sets of model-planted bugs for the C example."""
