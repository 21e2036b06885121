"""How a gang's room is held on a member until its pods are bound."""
