"""From records to weights: the actor, replay, and the learner with its parts."""
