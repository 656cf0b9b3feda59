"""Airflow 2 and 3: the DAGs and every try, from the metadata database."""
