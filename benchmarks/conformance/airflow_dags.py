"""Builds an estate's DAGs from its description. Airflow imports this, in its own environment."""

import datetime as dt
import time

import airflow
import pendulum

IS_AIRFLOW3 = airflow.__version__ >= "3"
if IS_AIRFLOW3:
    from airflow.providers.standard.operators import python
    from airflow.providers.standard.operators.empty import EmptyOperator
    from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
    from airflow.providers.standard.sensors.python import PythonSensor
    from airflow.providers.standard.triggers.temporal import TimeDeltaTrigger
    from airflow.sdk import DAG, Asset, BaseOperator
else:
    from airflow import DAG
    from airflow.datasets import Dataset as Asset
    from airflow.models import BaseOperator
    from airflow.operators import python
    from airflow.operators.empty import EmptyOperator
    from airflow.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.sensors.external_task import ExternalTaskSensor
    from airflow.sensors.python import PythonSensor
    from airflow.triggers.temporal import TimeDeltaTrigger

POKE_SECONDS = 5
RESCHEDULE_SECONDS = 45


class RemoteOperator(BaseOperator):
    """Hands its work to another system, and defers until that is done."""

    def __init__(self, seconds, **keys):
        super().__init__(**keys)
        self.seconds = seconds

    def execute(self, context):
        self.defer(trigger=TimeDeltaTrigger(dt.timedelta(seconds=self.seconds)), method_name="done")

    def done(self, context, event=None):
        pass


def sleep(seconds):
    time.sleep(seconds)
    return time.time()


def hang_once(seconds, ti):
    time.sleep(3600 if ti.try_number == 1 else seconds)


def has_passed(since, seconds):
    return time.time() >= float(since) + seconds


def build(estate, start):
    """`start` is the estate's first minute, in seconds since the epoch."""
    return [_dag(estate["name"], name, keys, start) for name, keys in estate["dags"].items()]


def _dag(estate, name, keys, start):
    times = [pendulum.from_timestamp(start + 60 * minute) for minute in keys["minutes"]]
    schedule, since = None, pendulum.from_timestamp(start).subtract(days=2)
    if times:
        schedule = f"{','.join(str(at.minute) for at in times)} {times[0].hour} * * *"
        # Airflow 2 runs a DAG at the end of its interval, which began with yesterday's last run.
        since = times[0] if IS_AIRFLOW3 else times[-1].subtract(days=1)
    elif keys["asset"]:
        schedule = [Asset(f"s3://{estate}/{keys['asset']}")]
    with DAG(
        f"{estate}_{name}", schedule=schedule, start_date=since, catchup=True, **keys["settings"]
    ) as dag:
        tasks = {task: _task(estate, task, own, start) for task, own in keys["tasks"].items()}
        for task, own in keys["tasks"].items():
            tasks[task].set_upstream([tasks[before] for before in own["after"]])
    return dag


def _task(estate, name, task, start):
    keys, seconds, target = {"task_id": name, **task["settings"]}, task["seconds"], task["target"]
    for key in {"execution_timeout", "retry_delay"} & keys.keys():
        keys[key] = dt.timedelta(seconds=keys[key])
    if "pool" in keys:
        keys["pool"] = f"{estate}_{keys['pool']}"
    if "outlets" in keys:
        keys["outlets"] = [Asset(f"s3://{estate}/{keys['outlets']}")]
    work, poking = python.PythonOperator, {"poke_interval": POKE_SECONDS}
    if keys.get("mode") == "reschedule":
        poking = {"poke_interval": RESCHEDULE_SECONDS}
    submitted = f"{{{{ ti.xcom_pull(task_ids='{target}') }}}}"
    makers = {
        "sleep": lambda: work(python_callable=sleep, op_args=[seconds], **keys),
        "hang": lambda: work(python_callable=hang_once, op_args=[seconds], **keys),
        "mapped": lambda: work.partial(python_callable=sleep, **keys).expand(
            op_args=[[seconds + 3 * index] for index in range(target)]
        ),
        "defer": lambda: RemoteOperator(seconds=seconds, **keys),
        "empty": lambda: EmptyOperator(**keys),
        "branch": lambda: python.BranchPythonOperator(python_callable=lambda: target, **keys),
        "short_circuit": lambda: python.ShortCircuitOperator(python_callable=lambda: False, **keys),
        "input": lambda: PythonSensor(
            python_callable=has_passed, op_args=[start, seconds], **poking, **keys
        ),
        "watch": lambda: PythonSensor(
            python_callable=has_passed, op_args=[submitted, seconds], **poking, **keys
        ),
        "sense": lambda: ExternalTaskSensor(
            external_dag_id=f"{estate}_main", external_task_id=target, **poking, **keys
        ),
        "trigger": lambda: TriggerDagRunOperator(
            trigger_dag_id=f"{estate}_{target}", **poking, **keys
        ),
    }
    return makers[task["kind"]]()
