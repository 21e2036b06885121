"""A job's way from its queue to its result. Begin with `reconcile`, which takes one step of it."""
