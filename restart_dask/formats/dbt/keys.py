"""The keys of dbt's artifacts that have no effect on when a node starts.

With the fields in `artifacts`, these are all that dbt 1.4 to 1.12 write. Any other is reported.
A node's `config` is open to each adapter; it says what SQL is run, which the run times show.
"""

# ruff: noqa: SIM905

NEWEST_VERSIONS = {"manifest": 12, "run-results": 6}

INERT_IN_MANIFEST = frozenset(
    """sources macros docs exposures metrics groups group_map selectors disabled child_map
    saved_queries semantic_models""".split()
)

INERT_IN_NODE = frozenset(
    """unique_id name alias fqn package_name database schema relation_name version versions
    latest_version deprecation_date access group description docs doc_blocks meta columns
    constraints contract primary_key time_spine path original_file_path root_path patch_path
    build_path compiled_path file_key_name checksum created_at language raw_code raw_sql compiled
    compiled_code compiled_sql extra_ctes extra_ctes_injected _pre_injected_sql
    config_call_dict unrendered_config unrendered_config_call_dict
    depends_on refs sources metrics functions deferred defer_relation defer_function
    test_metadata column_name attached_node model given expect overrides arguments returns
    """.split()
)

INERT_IN_RESULTS = frozenset({"elapsed_time"})

INERT_IN_RESULT = frozenset(
    """adapter_response message failures compiled compiled_code relation_name batch_results
    overload_results""".split()
)

INERT_ARGUMENTS = frozenset(
    """profile profiles_dir project_dir target_path vars state defer defer_state favor_state
    full_refresh event_time_start event_time_end indirect_selection store_failures fail_fast
    include_saved_query export_saved_queries cache_selected_only populate_cache introspect
    static static_parser v2_parser sqlparse strict_mode compile empty_catalog rpc_method
    debug macro_debugging quiet print no_print printer_width write_json record_timing_info
    version version_check hints_enabled send_anonymous_usage_stats upload_to_artifacts_ingest_api
    skip_nodes_if_on_run_start_fails source_freshness_run_project_hooks validate_macro_args
    allow_jinja_file_extensions enable_grouped_warn_error_parser_logs maximum_seed_size_mib
    latest_version_pointer_enabled_by_default support_custom_ref_kwargs""".split()
)
INERT_ARGUMENT_PREFIXES = (
    *("log_", "show", "use_", "require_", "deprecated_"),
    *("partial_parse", "warn_error", "state_modified_"),
)
