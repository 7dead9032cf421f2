"""scripts/bench: each module measures one subject, and gives tables and a summary."""
