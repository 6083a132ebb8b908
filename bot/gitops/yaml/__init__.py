"""Change only the bytes of YAML in which a value is written."""
