"""From what a lab keeps to the table of trials."""
