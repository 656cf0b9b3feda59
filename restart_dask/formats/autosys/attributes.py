"""The words of JIL."""

CALENDAR_VERBS = frozenset({"calendar", "extended_calendar", "cycle"})
VERB_PREFIXES = ("insert_", "update_", "delete_", "override_", "rename_")

FREE_TEXT = frozenset({"command", "description", "notification_msg", "envvars", "sql_command"})
"""Their values may hold colons and ``/*``."""

TIMES = frozenset({
    "days_of_week", "run_calendar", "exclude_calendar", "start_times", "start_mins", "run_window",
    "must_start_times", "must_complete_times",
})  # fmt: skip
"""They count only under `date_conditions`."""

LISTS = TIMES | {"condition", "box_success", "box_failure", "resources", "permission", "machine"}
"""Their values may go on over several lines, as free text may."""

MODELLED = LISTS | frozenset({
    "job_type", "box_name", "command", "date_conditions", "timezone", "n_retrys", "max_run_alarm",
    "min_run_alarm", "term_run_time", "status", "auto_hold", "job_load", "priority",
    "box_terminator", "job_terminator", "avg_runtime",
})  # fmt: skip

WITHOUT_EFFECT = FREE_TEXT - {"command"} | frozenset({
    "owner", "group", "application", "profile", "std_in_file", "std_out_file", "std_err_file",
    "alarm_if_fail", "alarm_if_terminated", "send_notification", "send_report", "service_desk",
    "max_exit_success", "success_codes", "fail_codes", "auto_delete",
    "heartbeat_interval", "chk_files", "elevated", "interactive", "ulimit", "shell", "job_class",
    "machine_method", "continuous", "blob_input", "blob_file", "destination_file", "user_role",
    "connect_string", "dbtype", "success_criteria",
})  # fmt: skip
"""They say how a job does its work, or whom to tell, but not when it runs."""

PREFIXES_WITHOUT_EFFECT = (
    *("watch_", "notification_", "svcdesk_", "ftp_", "scp_", "sap_", "ps_", "oracle_", "sp_"),
    *("i5_", "zos_", "j2ee_", "ws_", "monitor_", "trigger_", "text_file_"),
)


def is_known(key: str) -> bool:
    return key in MODELLED or key in WITHOUT_EFFECT or key.startswith(PREFIXES_WITHOUT_EFFECT)


def is_verb(key: str) -> bool:
    return key in CALENDAR_VERBS or key.startswith(VERB_PREFIXES)
