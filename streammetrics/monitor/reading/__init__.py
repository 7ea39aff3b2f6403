"""From stored rows to snapshots, counts and views."""
