"""Whether a meter's next week will have a day of low power factor, after Pristaš, Antoni and Semanišin (2023)."""
