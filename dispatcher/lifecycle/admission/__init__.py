"""What a member's admission says of a job: its errors' meaning, and which jobs an answer holds for."""
