"""Rating a corpus by the obligations that it meets and the faults that it exposes."""
