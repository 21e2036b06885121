"""What the scheduler is told of each job: what it is charged, what it has booked, and what it wants."""
