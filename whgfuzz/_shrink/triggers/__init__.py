"""Finding out by experiment when a bug strikes, and whether another failure is of that bug."""
