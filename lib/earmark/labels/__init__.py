"""One table of labels, and an importer for each format that fills it."""
