"""Games that produce records: ALE in worker processes, or any Gymnasium environment in this one."""
