"""What a model is told about the variables."""
