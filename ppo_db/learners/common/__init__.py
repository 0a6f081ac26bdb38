"""What learners share: preparing an agent, scoring the bonus, scaling rewards, Adam and the gradient step."""
