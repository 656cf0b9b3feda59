"""The readers and the model against real Airflow 2, Airflow 3 and dbt."""
