"""Settings of the served models: the teacher and the judge."""

from pydantic import HttpUrl, NonNegativeFloat, PositiveInt, field_validator

from baton.config.section import Adjustable, Section


class Server(Section):
    url: Adjustable[str | None] = None
    """Base URL of an OpenAI-compatible server, such as `http://localhost:8000/v1`."""
    model: str | None = None
    """The served model. Defaults to the first that the server lists."""
    key_variable: Adjustable[str] = "BATON_API_KEY"
    """Environment variable that holds the server's key, if it needs one."""
    concurrency: Adjustable[PositiveInt] = 16
    """Most requests in flight from one process."""
    max_tokens: PositiveInt = 1024
    """Longest reply."""

    @field_validator("url")
    @classmethod
    def _plain_url(cls, url: str | None) -> str | None:
        """Settings are saved and printed, so a key must not ride in one."""
        parsed = HttpUrl(url) if url else None
        if parsed and (parsed.username or parsed.password or parsed.query):
            raise ValueError("give the key through key_variable, and not in the URL")
        return url


class Teacher(Server):
    model: Adjustable[str | None] = None
    """The served model. Defaults to the first that the server lists."""
    max_tokens: Adjustable[PositiveInt] = 1024
    """Longest reply."""
    attempts: Adjustable[PositiveInt] = 4
    """Most solutions to sample for a task, until one is right."""
    temperature: Adjustable[NonNegativeFloat] = 0.7
    """Sampling temperature."""
    tasks: Adjustable[PositiveInt | None] = None
    """Most tasks to try. Defaults to all of them, or to 1,000 generated ones."""


class Judge(Server):
    rubric: str = ""
    """What the `judge` reward grades a completion by."""
