"""Drivers that reproduce the manual's tables and figures: `python -m experiments.<name>`."""
