"""What a proxy costs to run, beside a relay that decides nothing."""
