"""The coordinator's side of its workers: task dispatch to threads or to remote processes."""
