import numpy as np
from lab import share

from distmaze import Parameter, Rule


class Mine(Rule):
    lean = Parameter(0.3, 0, 1)

    def chances(self, seen):
        left = self.lean + share() * 0.3
        return np.array([left, 1 - left])
