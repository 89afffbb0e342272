"""Job persistence: records in the store, and files in a folder or in S3."""
