"""Types that the server shares with clients. No module here does I/O."""
