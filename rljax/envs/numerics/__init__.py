"""Numerical methods that environments share."""
