"""The serving side: the gRPC server, its interceptor, concurrency limits and forwarding."""
