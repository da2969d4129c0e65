"""Files and standard input: bytes, then whole records, then cells."""
