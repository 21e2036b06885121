"""What people may ask the controller about members, through the hub's API server."""
