"""What can be worked out exactly from a finite model: values, optima and the scale of scores."""
