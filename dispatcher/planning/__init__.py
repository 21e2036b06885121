"""Where a gang fits: on which member, and on which of its nodes."""
