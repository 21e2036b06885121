"""Which members a policy's objects go to, and when they move."""
