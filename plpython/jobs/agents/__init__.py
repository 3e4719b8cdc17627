"""What a writer may ask about its own table and matcher, beyond a claim's report."""
