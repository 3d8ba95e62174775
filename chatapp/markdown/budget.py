"""CPU limits. They count steps instead of time, so that rendering is deterministic."""

MAX_NESTING_DEPTH = 24
MAX_PARSE_STEPS = 40_000
MAX_HIGHLIGHTED_CHARACTERS = 20_000
STEPS_PER_BRACKET = 12  # The parser scans ahead from each `[` for its `]`.


class Budget:
    """Tracks the parse steps and highlighted characters of one document against their limits."""

    def __init__(
        self, step_limit: int = 1000, steps_used: int = 0, highlighted_characters: int = 0
    ) -> None:
        self.step_limit = step_limit
        self.steps_used = steps_used
        self.highlighted_characters = highlighted_characters

    def copy(self) -> Budget:
        return Budget(self.step_limit, self.steps_used, self.highlighted_characters)

    def increase_step_limit(self, line: str) -> None:
        """Add two steps to `step_limit` per character of `line`, up to `MAX_PARSE_STEPS`."""
        self.step_limit = min(self.step_limit + 2 * len(line), MAX_PARSE_STEPS)

    def try_consume_steps(self, step_count: int) -> bool:
        """Consume `step_count` steps. Return False, consuming none, if too few remain."""
        if self.steps_used + step_count > self.step_limit:
            return False
        self.steps_used += step_count
        return True

    def try_consume_highlighting(self, code: str) -> bool:
        """Count `code` as highlighted. Return False if it would exceed the character limit."""
        if self.highlighted_characters + len(code) > MAX_HIGHLIGHTED_CHARACTERS:
            return False
        self.highlighted_characters += len(code)
        return True
