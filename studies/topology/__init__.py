"""The network as identified from measured angles and injections."""
