"""What each step records, as pure functions of the loop and of what the step has gathered."""
