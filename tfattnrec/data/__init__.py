"""Files to events, events to chunks, and chunks to batches of samples."""
