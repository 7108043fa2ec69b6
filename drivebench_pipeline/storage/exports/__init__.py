"""Files that leave the project: the folder that holds them, and tables as text."""
