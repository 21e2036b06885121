"""What to write to a member for a binding, and how its copies are doing."""
