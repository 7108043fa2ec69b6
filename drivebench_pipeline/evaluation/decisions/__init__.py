"""CoLT-Drive: reading a driving decision from a response, and what is summed up beyond accuracy."""
