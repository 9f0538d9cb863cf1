"""The hidden Markov model of cervical disease."""
