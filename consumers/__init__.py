"""Where results go: the run loop, the event store, metrics and HTTP."""
