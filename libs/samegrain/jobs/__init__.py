"""What the client, the coordinator and the workers of a job must agree on."""
