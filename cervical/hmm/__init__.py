"""The hidden Markov model of cervical disease."""

from cervical.hmm.model import HiddenMarkovModel

__all__ = ["HiddenMarkovModel"]
