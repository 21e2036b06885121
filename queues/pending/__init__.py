"""The jobs that wait, and what wakes them."""
