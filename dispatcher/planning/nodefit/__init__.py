"""Fits a gang on one member's nodes."""
