"""The k-means++ paper's case study on IEEE 39 and 300, run again."""
