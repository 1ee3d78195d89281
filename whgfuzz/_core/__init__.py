"""A vector, a solved case, agreement, scope, executors and errors."""
