"""The bytes of format 1, and the rules of trust. docs/format.md is the specification."""
