"""Parse the YAML that Git and a cluster hold, as Kubernetes and Helm read it."""
