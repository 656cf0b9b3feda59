"""The keys of a serialized DAG that have no effect on when anything starts or ends.

With the fields of `serialized.Task` and its neighbours, these are all that Airflow 2.9 to 3.4
write. Any other is reported. What history shows directly, such as a skip or a deferral, is read
from there and not from the setting that causes it.
"""

NEWEST_VERSION = 3

_DISPLAY = "ui_color ui_fgcolor doc doc_md doc_json doc_yaml doc_rst tooltip label"

INERT_IN_DAG = frozenset(
    f"""{_DISPLAY} description _description dag_display_name _dag_display_property_value tags
    owner_links orientation _default_view edge_info access_control _access_control
    fileloc relative_fileloc _processor_dags_folder bundle_name disable_bundle_versioning
    rerun_with_latest_version params default_args render_template_as_native_obj
    has_on_success_callback has_on_failure_callback dag_dependencies allowed_run_types
    catchup is_paused_upon_creation max_consecutive_failed_dag_runs""".split()
)

INERT_IN_TASK = frozenset(
    f"""{_DISPLAY} task_display_name _task_display_name owner _operator_name _task_module
    _operator_extra_links operator_extra_links map_index_template _logger_name
    _log_config_logger_name python_callable_name is_stub _arg_bindings
    template_ext template_fields_renderers render_template_as_native_obj params inlets
    do_xcom_push multiple_outputs returns_dag_result allow_nested_operators
    email email_on_failure email_on_retry
    on_execute_callback on_failure_callback on_success_callback on_retry_callback
    on_skipped_callback has_on_execute_callback has_on_failure_callback has_on_success_callback
    has_on_retry_callback has_on_skipped_callback _pre_execute_hook _post_execute_hook
    is_setup is_teardown on_failure_fail_dagrun subdag start_trigger_args
    ignore_first_depends_on_past wait_for_past_depends_before_skipping
    partial_kwargs _expand_input_attr _disallow_kwargs_override operator_class
    """.split()
)

INERT_IN_GROUP = frozenset(
    f"""{_DISPLAY} group_display_name prefix_group_id expand_input
    upstream_group_ids downstream_group_ids upstream_task_ids downstream_task_ids
    """.split()
)

INERT_IN_TIMETABLE = frozenset(
    {"run_immediately", "restrict_to_events", "description", "_summary", "batch_asset_events"}
    | {"run_offset", "key_format"}
)
