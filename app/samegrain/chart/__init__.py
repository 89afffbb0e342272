"""What the Helm chart's jobs do inside a cluster."""
