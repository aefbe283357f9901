"""Finding the rows and groups in a program, and rewriting it to run on any rows, quickly."""
