"""The protocol by which users ask the controller about members, through the hub's API server."""
