import numpy as np
from distmaze import Parameter, Rule
from lab import share


class Mine(Rule):
    lean = Parameter(0.3, 0, 1)

    def chances(self, seen):
        left = self.lean + share() * 0.3
        return np.array([left, 1 - left])
