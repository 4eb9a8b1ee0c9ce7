"""What a source's columns mean: worked out from their names, or stated in a channel map."""
