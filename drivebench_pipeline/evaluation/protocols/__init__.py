"""The rules that replies are read and counted by."""
