"""One call and its attempts: deadline, retry, hedge and resume."""
