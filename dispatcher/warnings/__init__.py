"""What we ignore of a job, or leave on the hub: the warnings of `check`, `submit` and `why`."""
