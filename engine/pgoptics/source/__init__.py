"""The user's table: describing it, and querying it under one snapshot."""
