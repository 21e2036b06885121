"""Dynamic Resource Allocation: the devices that a member publishes, and which of them a claim could get."""
