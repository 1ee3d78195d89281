"""Builders of graphs and inputs. Internal: users import from `whgfuzz.strategies`."""
