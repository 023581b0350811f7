"""The table of trials, and the measures that papers take from it, for model animals and real ones alike."""
