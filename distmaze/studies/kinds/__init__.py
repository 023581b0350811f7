"""What a study does differently for each kind of agent. `base.py` is the interface, and each kind implements it."""
