"""Checking events by eye and ear: the review page, and clips cut from recordings."""
