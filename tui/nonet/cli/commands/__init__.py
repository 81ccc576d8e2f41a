"""The commands, grouped by topic. A module is imported only when one of its commands runs."""
