"""The only code that uses libghostty-vt's C API and its cell layout."""
