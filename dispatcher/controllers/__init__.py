"""The shell: events in, and the core's decisions out as API writes."""
