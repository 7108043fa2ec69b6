"""Provider batches. They wait outside the run: any later process can collect what one submitted."""
