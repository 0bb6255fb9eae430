"""airflow dags trigger onnxmill --conf '{"input": "s3://a/v3/", "output": "s3://a/v3-int4/"}'"""

from typing import Any

from airflow.sdk import dag, task
from airflow.sdk.exceptions import AirflowFailException

import onnxmill


@task(retries=4)
def convert(params: dict[str, Any]) -> bool:
    """Returns whether the output is new, so that later tasks can be skipped."""
    try:
        report = onnxmill.convert(
            params["input"], params["output"], params["passes"], if_changed=True
        )
    except onnxmill.TransientError:
        raise
    except onnxmill.Error as error:
        raise AirflowFailException(str(error)) from error  # Another try would end the same.
    return not report.reused


@dag(dag_id="onnxmill", params={"input": "", "output": "", "passes": "@int4"})
def pipeline() -> None:
    convert()


pipeline()
