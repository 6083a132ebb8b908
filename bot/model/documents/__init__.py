"""Parse YAML, and read what it or JSON holds, such as URLs."""
