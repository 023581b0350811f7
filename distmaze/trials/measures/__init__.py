"""Each animal's value of each measure."""
