"""What every method is built from: problems, policies, rollouts and the algorithm contract."""
