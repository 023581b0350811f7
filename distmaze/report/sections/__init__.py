"""What the report says and shows about each kind of work, as a list of sections."""
