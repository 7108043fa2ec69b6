"""Results as files for other tools: upstream's run folders, and tables for papers and spreadsheets."""
