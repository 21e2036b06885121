"""Answers people's questions about members. Nothing here changes a decision."""
