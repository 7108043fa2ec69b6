"""The scripts and styles that the report and the editor share."""
