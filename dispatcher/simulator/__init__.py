"""The production core under virtual time: a trace of jobs, replayed on a described fleet."""
