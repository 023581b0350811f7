"""A priority queue that allocates nothing, which `heapq` would."""

import numpy as np

from distmaze.agents.parts.part import Part

_ABSENT = 0


class PriorityQueue(Part):
    """A binary heap of the numbers below `items`, each held at most once. Its slots count from 1."""

    def __init__(self, items: int) -> None:
        self.length = 0
        self.item_in = np.zeros(items + 1, np.uint32)  # by slot
        self.priority_in = np.zeros(items + 1)  # by slot
        self.slot_of = np.full(items, _ABSENT, np.uint32)

    def push(self, item: int, priority: float) -> None:
        """Add an item. If it is there already, it keeps the higher of its two priorities."""
        slot = int(np.int64(self.slot_of[item]))
        if slot == _ABSENT:
            self.length += 1
            slot = self.length
        elif priority <= self.priority_in[slot]:
            return
        while slot > 1 and self.priority_in[slot // 2] < priority:
            parent = slot // 2
            self.put(slot, self.item_in[parent], self.priority_in[parent])
            slot = parent
        self.put(slot, item, priority)

    def pop(self) -> int:
        """Remove the item with the highest priority, and return it."""
        first = self.item_in[1]
        last = self.item_in[self.length]
        last_priority = self.priority_in[self.length]
        self.length -= 1
        slot = 1
        while 2 * slot <= self.length:
            left = 2 * slot
            right_is_higher = left < self.length and self.priority_in[left + 1] > self.priority_in[left]
            child = left + right_is_higher
            if self.priority_in[child] <= last_priority:
                break
            self.put(slot, self.item_in[child], self.priority_in[child])
            slot = child
        self.put(slot, last, last_priority)
        self.slot_of[first] = _ABSENT
        return first

    def put(self, slot: int, item: int, priority: float) -> None:
        """Store an item in a slot of the heap."""
        self.item_in[slot] = item
        self.priority_in[slot] = priority
        self.slot_of[item] = slot
