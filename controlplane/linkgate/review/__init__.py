"""The review queue, decisions on it, and spot checks. All of it needs only linkgate_reviewer."""
