"""The rules of `exec` and `port-forward`: which pod they reach, who may open a stream, and how fast."""
