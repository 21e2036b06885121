"""The controller's side of `exec` and `port-forward`."""
