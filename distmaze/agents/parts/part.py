"""The base class of the objects that a rule may hold."""


class Part:
    """An object whose methods are compiled together with those of the rule that holds it.

    Its attributes are numbers, arrays of a fixed shape, and other parts. When the rule is placed in another task,
    it starts again and they are all copied across, so a part reads its sizes from the shapes of its arrays.
    """
