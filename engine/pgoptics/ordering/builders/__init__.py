"""Graph builders, one for each type of plan."""
