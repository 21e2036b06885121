"""Who goes next: quota, order, fair share, backfill and victims."""
