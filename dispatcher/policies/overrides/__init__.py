"""How a member's copy differs from the hub's object."""
