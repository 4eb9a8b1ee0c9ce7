"""phasorwatch meters. Each study declares its options beside its code, and imports what is heavy when it runs."""
