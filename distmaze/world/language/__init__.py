"""The task language: from the text of a task file to a finite model."""
