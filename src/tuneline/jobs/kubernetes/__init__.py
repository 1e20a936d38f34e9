"""The Kubernetes backend: the driver and each unit are a Job."""
