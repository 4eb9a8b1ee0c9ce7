"""The commands: the only place that wires producers, the core and consumers together."""
