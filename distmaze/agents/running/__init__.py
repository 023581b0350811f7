"""How a rule is started, compiled and run. Nothing here needs to change when a rule is added."""
