from toolfleet_agent import tool


@tool
def delivery_days(express: bool) -> int:
    """How long a delivery takes."""
    return 1 if express else 5
