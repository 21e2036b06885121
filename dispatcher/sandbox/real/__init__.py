"""Real kubelets and containers, in Linux namespaces of their own."""
