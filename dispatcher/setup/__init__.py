"""Making a hub, adding and removing members, and checking both."""
