"""Small examples that go from an empty database to a picture."""
