"""IEEE C37.118 (2005 and 2011): a parser with no I/O, and the files, client and server around it."""
