"""Chooses a member, through filters and scores."""
