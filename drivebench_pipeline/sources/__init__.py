"""One reader per format, each converting to the rows in `domain` at the edge."""
