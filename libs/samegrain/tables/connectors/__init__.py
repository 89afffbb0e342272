"""Sources and sinks: files, folders, buckets and databases, as streams of Arrow batches."""
