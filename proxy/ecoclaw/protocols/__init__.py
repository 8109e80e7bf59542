"""Wire protocols. Each translates between its own form and the neutral transcript, and no more."""
