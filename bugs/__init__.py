"""Fixed bugs of released packages, as a yardstick for the contract."""
