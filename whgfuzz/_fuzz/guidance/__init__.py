"""Search that follows the target's feedback."""
