"""What is learned: the shipped networks, and the model of one table."""
