"""What is known of a job on its members, and what counts as a disruption."""
