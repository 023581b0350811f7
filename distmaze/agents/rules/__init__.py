"""The shipped learning rules. Every class here that has a `name` is a method, so a new one takes only a new file."""
