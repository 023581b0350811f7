"""The shipped choice models. A subclass of ChoiceModel with a `name`, in a new file here, becomes a `method`."""
