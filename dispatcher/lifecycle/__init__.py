"""A job's attempts: `machine` says what to record next, and `work` what follows from the record."""
