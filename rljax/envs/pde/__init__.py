"""Environments whose state is a field. Each module also has its scheme as plain functions."""
