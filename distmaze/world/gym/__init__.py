"""Gymnasium environments as tasks. `world/environment.py` goes the other way."""
