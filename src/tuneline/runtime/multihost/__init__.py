"""How the hosts of one task agree on what to do."""
