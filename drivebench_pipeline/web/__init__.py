"""The report, the graph editor, and the scene viewer and style that they share."""
