"""Carries out placement policies: hub objects in, their copies on members out."""
