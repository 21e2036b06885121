"""The rules that take a Dispatch's status from one phase to the next."""
