"""The flows' parameters. Prefect stores them in clear, so none may hold a secret."""

from datetime import date
from typing import Annotated

from pydantic import Field

ProjectFolder = Annotated[str, Field(description="The folder that holds churn.toml.")]
File = Annotated[
    str | None, Field(description="A file to read in place of the source in churn.toml.")
]
AsOf = Annotated[
    date | None, Field(description="The date of the data. Left empty, the source decides.")
]
Accept = Annotated[
    list[str] | None,
    Field(description="Names of failed checks to let pass in this one run, such as row_count."),
]
Because = Annotated[str, Field(description="Why those checks may pass. It goes on record.")]
By = Annotated[str, Field(description="Who accepts those checks. It goes on record.")]
