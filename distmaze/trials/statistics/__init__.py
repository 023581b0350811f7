"""From each animal's values to the groups' means, their intervals, and tests of differences."""
