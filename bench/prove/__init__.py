"""The programs whose fixes `scripts/bench prove` checks."""
