"""What each kind of job asks for, how it ends, and how it is copied to a member."""
