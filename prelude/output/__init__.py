"""What a cell writes, returns and raises."""
