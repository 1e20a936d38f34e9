"""What carries a search out: tuneline's own driver, or Katib."""
