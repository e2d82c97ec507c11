"""Runs expectations in Great Expectations. Importing this module takes seconds."""

import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import great_expectations as gx
import pandas as pd
from great_expectations.core import ExpectationValidationResult
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)
from great_expectations.exceptions.exceptions import GreatExpectationsError
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration
from great_expectations.expectations.metadata_types import FailureSeverity

from churn.errors import ChurnError
from churn.validation.suite import Expectation, Suite

Result = ExpectationValidationResult


@contextmanager
def _silenced() -> Iterator[None]:
    # Its own log lines and warnings quote customers' values.
    logger = logging.getLogger("great_expectations")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


@_silenced()
def run_expectations(
    frame: pd.DataFrame, numbered: Mapping[int, Expectation], suite: Suite, *, list_rows: bool
) -> dict[int, Result]:
    """Return the result of each expectation that ran to its end, under its number."""
    built = [_build(number, each, suite) for number, each in numbered.items()]
    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(),
        analytics_enabled=False,
        progress_bars=ProgressBarsConfig(globally=False),
    )
    context = gx.get_context(config, mode="ephemeral")
    asset = context.data_sources.add_pandas("extract").add_dataframe_asset("extract")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": frame})
    detail: dict[str, Any] = {
        "result_format": "COMPLETE" if list_rows else "BASIC",
        "partial_unexpected_count": 0,
        "return_unexpected_index_query": False,
    }
    validated = batch.validate(
        gx.ExpectationSuite("extract", expectations=built),
        result_format=detail,
        expectation_parameters=suite.parameters,
    )
    return {
        result.expectation_config.meta["number"]: result
        for result in validated.results
        if result.expectation_config and not _raised(result)
    }


def _build(number: int, expectation: Expectation, suite: Suite) -> Any:
    kwargs = {k: v for k, v in expectation.kwargs.items() if k != "result_format"}
    try:
        return ExpectationConfiguration(
            type=expectation.type,
            kwargs=kwargs,
            meta={"number": number},
            severity=FailureSeverity(expectation.severity.lower()),
        ).to_domain_obj()
    except (GreatExpectationsError, ValueError, TypeError) as error:
        cause = " ".join(str(error).split())[:300]
        raise ChurnError(
            f"Check {number + 1} in {suite.file_name} ({expectation.type}) isn't valid: {cause}",
            "Correct it or remove it.",
        ) from None


def _raised(result: Result) -> bool:
    # When a metric fails, the details are filed under its name, and the flag is absent.
    return bool(result.exception_info and result.exception_info.get("raised_exception", True))
