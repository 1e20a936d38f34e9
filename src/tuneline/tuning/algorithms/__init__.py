"""What to try next, and for how long. They see values, and no store, clock or process."""
