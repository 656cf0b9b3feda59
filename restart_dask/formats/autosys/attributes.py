"""The words of JIL."""

CALENDAR_VERBS = frozenset({"calendar", "extended_calendar", "ext_calendar", "cycle"})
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

NOT_RUNNABLE = frozenset({
    "profile", "chk_files", "ulimit", "shell", "elevated", "interactive", "job_class", "blob_input",
    "blob_file",
})  # fmt: skip
"""They change whether or how a command runs, in ways that `run` does not follow."""

MODELLED = LISTS | frozenset({
    "job_type", "box_name", "command", "date_conditions", "timezone", "n_retrys", "max_run_alarm",
    "min_run_alarm", "term_run_time", "status", "auto_hold", "job_load", "priority",
    "box_terminator", "job_terminator", "avg_runtime", "owner", "envvars", "std_in_file",
    "std_out_file", "std_err_file", "max_exit_success", "success_codes", "fail_codes", "continuous",
})  # fmt: skip

WITHOUT_EFFECT = frozenset({
    "description", "notification_msg", "sql_command", "group", "application", "alarm_if_fail",
    "alarm_if_terminated", "send_notification", "send_report", "service_desk", "auto_delete",
    "heartbeat_interval", "machine_method", "destination_file", "user_role", "connect_string",
    "dbtype", "success_criteria",
})  # fmt: skip
"""They say whom to tell, or what a job does that is no command, and so is never run here."""

PREFIXES_WITHOUT_EFFECT = (
    *("watch_", "notification_", "svcdesk_", "ftp_", "scp_", "sap_", "ps_", "oracle_", "sp_"),
    *("i5_", "zos_", "j2ee_", "ws_", "monitor_", "trigger_", "text_file_"),
)
KNOWN = MODELLED | NOT_RUNNABLE | WITHOUT_EFFECT


def is_known(key: str) -> bool:
    return key in KNOWN or key.startswith(PREFIXES_WITHOUT_EFFECT)


def is_verb(key: str) -> bool:
    return key in CALENDAR_VERBS or key.startswith(VERB_PREFIXES)
