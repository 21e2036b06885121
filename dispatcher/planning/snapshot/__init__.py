"""One member's nodes, pods and other objects, indexed for planning."""
