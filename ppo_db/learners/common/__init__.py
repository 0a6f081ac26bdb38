"""The parts that learners share: preparing an agent, scoring the bonus, scaling rewards, and taking gradient steps."""
