"""Rules for parsed YAML and JSON, and for the URLs in them."""
