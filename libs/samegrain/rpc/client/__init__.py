"""The calling side: channels, member discovery, retries, and the gRPC and in-process transports."""
