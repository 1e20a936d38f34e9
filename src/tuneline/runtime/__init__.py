"""What runs beside the user's code."""
