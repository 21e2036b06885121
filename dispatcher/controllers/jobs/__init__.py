"""Reconciles each job: reads its snapshot, stores its status, and makes the writes that follow."""
