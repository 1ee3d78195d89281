"""The reference implementation of WHG1. Internal: users import from `whgfuzz`."""
