"""Stand-ins for what needs real machines: kubelets, job operators and a cloud's spot market."""
