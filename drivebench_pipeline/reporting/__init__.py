"""Results for people: printed tables in the terminal and in files. It knows no feature by name."""
