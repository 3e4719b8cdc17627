"""What any writer may call, with the writer's own rights."""
